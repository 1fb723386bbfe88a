//! `-var` and `-var-file`, kept in the order given, since the last one wins.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use nigari_config::VariableFlag;

#[derive(Clone, Default)]
pub struct VarArgs(pub Vec<VariableFlag>);

const VAR: &str = "var";
const VAR_FILE: &str = "var-file";

fn assignment(text: &str) -> Result<VariableFlag, &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    if name.ends_with(' ') {
        return Err("leave no space before the equals sign");
    }
    Ok(VariableFlag::Var { name: name.to_owned(), value: value.to_owned() })
}

impl Args for VarArgs {
    fn augment_args(command: Command) -> Command {
        let repeated = |name| Arg::new(name).long(name).action(ArgAction::Append);
        let file = |text: &str| Ok::<_, std::convert::Infallible>(VariableFlag::File(text.into()));
        command
            .arg(
                repeated(VAR).value_name("NAME=VALUE").value_parser(assignment).help("Set an input variable"),
            )
            .arg(
                repeated(VAR_FILE)
                    .value_name("FILE")
                    .value_parser(file)
                    .help("Read input variables from a file"),
            )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for VarArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given: Vec<(usize, &VariableFlag)> = Vec::new();
        for name in [VAR, VAR_FILE] {
            let values = matches.get_many(name).into_iter().flatten();
            given.extend(matches.indices_of(name).into_iter().flatten().zip(values));
        }
        given.sort_by_key(|(index, _)| *index);
        Ok(Self(given.into_iter().map(|(_, arg)| arg.clone()).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
