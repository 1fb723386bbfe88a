//! Reads a command line in OpenTofu's style (`-flag`, `-flag=false`, `TF_CLI_ARGS`) by rewriting it for clap.

use std::collections::VecDeque;
use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches};

use crate::commands::Cli;
use crate::error::{Error, Result};

/// What OpenTofu has and nigari lacks. Anything else that is unknown is taken for a typing error.
const MISSING_COMMANDS: &[&str] =
    &["login", "logout", "metadata", "test", "providers lock", "providers mirror"];
/// Each of these is missing from some command that has it in OpenTofu.
const MISSING_FLAGS: &[&str] = &[
    "allow-missing-config",
    "config",
    "deprecation",
    "draw-cycles",
    "exclude",
    "from-module",
    "generate-config-out",
    "ignore-remote-version",
    "input",
    "json",
    "module",
    "module-depth",
    "parallelism",
    "state-out",
    "target",
    "test-directory",
    "type",
    "verbose",
];

pub enum Invocation {
    Run(Box<Cli>),
    Help(String),
}

/// Parses the words after the program's name. `environment` looks up `TF_CLI_ARGS` and its kin.
pub fn parse(
    words: impl Iterator<Item = OsString>,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Invocation> {
    let words = words
        .map(|word| word.into_string().map_err(|word| usage(format!("{word:?} is not valid UTF-8."))))
        .collect::<Result<_>>()?;
    let root = Cli::command();
    let words = Rewriter { rest: words, done: vec!["nigari".to_owned()] }.rewrite(&root, environment)?;
    match root.try_get_matches_from(words).and_then(|mut matches| Cli::from_arg_matches_mut(&mut matches)) {
        Ok(cli) => Ok(Invocation::Run(Box::new(cli))),
        Err(error) => {
            let text: String = error.render().to_string().split_inclusive('\n').map(respell).collect();
            match error.kind() {
                ErrorKind::DisplayHelp => Ok(Invocation::Help(text)),
                ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                    Err(Error::new("A command is missing", text))
                }
                _ => Err(usage(text.trim_start_matches("error: ").trim_end())),
            }
        }
    }
}

fn usage(detail: impl Into<String>) -> Error {
    Error::new("Invalid command line", detail)
}

/// Turns a line of clap's list of flags, `--flag <VALUE>`, into `-flag=VALUE`, and keeps its columns.
fn respell(line: &str) -> String {
    let Some((indent, rest)) =
        line.split_once("--").filter(|(indent, _)| matches!(indent.trim(), "" | "-h,"))
    else {
        return single_dashes(line);
    };
    let (flag, about) = rest.split_at(rest.find("  ").or(rest.find('\n')).unwrap_or(rest.len()));
    let spelt = flag.replace(" <", "=").replace('>', "");
    let width = if about.trim().is_empty() { 0 } else { indent.len() + flag.len() - 1 };
    format!("  -{spelt:width$}{}", single_dashes(about))
}

/// Spells clap's `--flag` as the `-flag` that we document.
fn single_dashes(text: &str) -> String {
    [" ", "'", "[", "<", "|"]
        .iter()
        .fold(text.to_owned(), |text, before| text.replace(&format!("{before}--"), &format!("{before}-")))
}

struct Rewriter {
    rest: VecDeque<String>,
    done: Vec<String>,
}

impl Rewriter {
    fn rewrite(
        mut self,
        root: &clap::Command,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Vec<String>> {
        let mut command = root;
        let mut path: Vec<String> = Vec::new();
        while let Some(word) = self.rest.pop_front() {
            if word == "--" {
                self.done.push(word);
                self.done.extend(self.rest.drain(..));
            } else if path.is_empty() && matches!(word.as_str(), "-v" | "-version" | "--version") {
                self.rest.push_front("version".to_owned());
            } else if word.len() > 1 && word.starts_with('-') {
                self.flag(&word, &path, command, root)?;
            } else if let Some(inner) = command.find_subcommand(&word) {
                command = inner;
                path.push(word.clone());
                self.done.push(word);
                let deeper = self.rest.front().is_some_and(|next| command.find_subcommand(next).is_some());
                if !deeper {
                    self.insert_from(
                        &format!("TF_CLI_ARGS_{}", path.join("_").replace('-', "_")),
                        &environment,
                    )?;
                    self.insert_from("TF_CLI_ARGS", &environment)?;
                }
            } else {
                let name = [path.as_slice(), std::slice::from_ref(&word)].concat().join(" ");
                if MISSING_COMMANDS.contains(&name.as_str()) {
                    let detail = format!("nigari has no `{name}`. Run `tofu {name}` in the same directory.");
                    return Err(Error::new("Unsupported command", detail));
                }
                self.done.push(word);
            }
        }
        Ok(self.done)
    }

    /// Puts a variable's words before the user's own, which therefore win.
    fn insert_from(&mut self, name: &str, environment: impl Fn(&str) -> Option<String>) -> Result {
        let Some(text) = environment(name) else { return Ok(()) };
        let words = shlex::split(&text).ok_or_else(|| usage(format!("{name} has an unclosed quote.")))?;
        words.into_iter().rev().for_each(|word| self.rest.push_front(word));
        Ok(())
    }

    fn flag(&mut self, word: &str, path: &[String], command: &clap::Command, root: &clap::Command) -> Result {
        let bare = word.strip_prefix("--").or_else(|| word.strip_prefix('-')).unwrap_or(word);
        let (name, value) = bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value)));
        let long = format!("--{name}");
        let globals = root.get_arguments().filter(|arg| arg.is_global_set());
        match command.get_arguments().chain(globals).find(|arg| arg.get_long() == Some(name)) {
            Some(arg) if matches!(arg.get_action(), ArgAction::SetTrue) => {
                self.done.retain(|earlier| *earlier != long);
                if truth(name, value)? {
                    self.done.push(long);
                }
            }
            Some(arg) if takes_bool(arg) => self.done.push(format!("{long}={}", truth(name, value)?)),
            Some(_) => {
                let value = value.map(str::to_owned).or_else(|| self.rest.pop_front());
                let value = value.ok_or_else(|| usage(format!("The flag -{name} needs a value.")))?;
                self.done.push(format!("{long}={value}"));
            }
            None if name == "h" => self.done.push("--help".to_owned()),
            None if name == "chdir" => return Err(usage("-chdir goes before the command's name.")),
            None if MISSING_FLAGS.contains(&name) => {
                let typed = format!("nigari {}", path.join(" "));
                let detail = format!("`{}` does not support -{name}.", typed.trim_end());
                return Err(Error::new("Unsupported flag", detail));
            }
            // Only the name goes on, for clap to suggest a similar one: the value may be a secret.
            None => self.done.push(long),
        }
        Ok(())
    }
}

fn takes_bool(arg: &Arg) -> bool {
    arg.get_value_parser().type_id() == clap::builder::ValueParser::bool().type_id()
}

/// A boolean flag's value, in the spellings that Go programs accept.
fn truth(name: &str, value: Option<&str>) -> Result<bool> {
    match value {
        None | Some("1" | "t" | "T" | "true" | "True" | "TRUE") => Ok(true),
        Some("0" | "f" | "F" | "false" | "False" | "FALSE") => Ok(false),
        Some(other) => Err(usage(format!("The flag -{name} can be true or false, not {other:?}."))),
    }
}

#[cfg(test)]
mod tests;
