//! Reads a command line in OpenTofu's style (`-flag`, `-flag=false`, `TF_CLI_ARGS`) by rewriting it for clap.

use std::collections::VecDeque;
use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches};

use crate::commands::Cli;
use crate::error::{Error, Result};

pub enum Invocation {
    Run(Box<Cli>),
    Help(String),
    /// No command at all, with the help to show.
    Bare(String),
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
    let is_bare = words.len() == 1;
    match root.try_get_matches_from(words).and_then(|mut matches| Cli::from_arg_matches_mut(&mut matches)) {
        Ok(cli) => Ok(Invocation::Run(Box::new(cli))),
        Err(error) => {
            let text: String = error.render().to_string().split_inclusive('\n').map(respell).collect();
            let complaint = text.trim_start_matches("error: ").trim_end().to_owned();
            match error.kind() {
                ErrorKind::DisplayHelp => Ok(Invocation::Help(text)),
                _ if is_bare => Ok(Invocation::Bare(text)),
                ErrorKind::UnknownArgument if is_surplus(&error) => {
                    Err(Error::new("Too many command line arguments", complaint))
                }
                ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                    Err(Error::new("A command is missing", text))
                }
                _ => Err(usage(complaint)),
            }
        }
    }
}

/// Whether the unknown argument is no flag.
fn is_surplus(error: &clap::Error) -> bool {
    error.get(ContextKind::InvalidArg).is_some_and(|word| !word.to_string().starts_with('-'))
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
                self.done.extend(["version".to_owned(), "--version".to_owned()]);
                path.push("version".to_owned());
                command = root.find_subcommand("version").unwrap_or(root);
            } else if word.len() > 1 && word.starts_with('-') {
                self.flag(&word, command, root)?;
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

    fn flag(&mut self, word: &str, command: &clap::Command, root: &clap::Command) -> Result {
        let bare = word.strip_prefix("--").or_else(|| word.strip_prefix('-')).unwrap_or(word);
        let (name, value) = bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value)));
        let long = format!("--{name}");
        let globals = root.get_arguments().filter(|arg| arg.is_global_set());
        let is_named = |arg: &&Arg| {
            arg.get_long() == Some(name)
                || arg.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
        };
        match command.get_arguments().chain(globals).find(is_named) {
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
            None if name.ends_with("install-autocomplete") => {
                return Err(usage(format!(
                    "Instead of -{name}, have the shell load `nigari completions SHELL`."
                )));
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
