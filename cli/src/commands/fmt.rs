//! `nigari fmt`: rewrites configuration files in the canonical style, or checks that they are in it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use clap::ArgAction;
use nigari_lang::MAX_SOURCE_BYTES;
use nigari_value::{ArcStr, Diagnostic, Diagnostics, Sources};

use crate::context::Context;
use crate::error::{Error, Result};

const ENDINGS: &[&str] = &[".tf", ".tofu", ".tfvars", ".tftest.hcl", ".tofutest.hcl"];
const FAILED: Error = Error::Exit(2);
const UNTIDY: Error = Error::Exit(3);

#[derive(clap::Args)]
pub struct Args {
    /// Name the files whose layout differs
    #[arg(long, action = ArgAction::Set, default_value_t = true, value_name = "BOOL", hide_possible_values = true)]
    list: bool,
    /// Rewrite them
    #[arg(long, action = ArgAction::Set, default_value_t = true, value_name = "BOOL", hide_possible_values = true)]
    write: bool,
    /// Show the differences
    #[arg(long)]
    diff: bool,
    /// Rewrite nothing, and exit with 3 if any file's layout differs
    #[arg(long)]
    check: bool,
    /// Also go into subdirectories
    #[arg(long)]
    recursive: bool,
    /// Files and directories, or - for standard input
    #[arg(default_value = ".", value_name = "TARGET")]
    targets: Vec<PathBuf>,
}

pub fn run(mut args: Args, context: &Context) -> Result {
    let piped = args.targets.first().is_some_and(|target| target == Path::new("-"));
    args.list &= !piped;
    args.write &= !piped && !args.check;
    let mut pass = Pass { args: &args, context, untidy: false, errors: Diagnostics::new() };
    if piped {
        pass.format(Path::new("<stdin>"), Ok(io::stdin()));
    } else {
        for target in &args.targets {
            let path = relative(&context.dir, target);
            if !pass.target(&path) {
                break;
            }
        }
    }
    context.ui.check(&pass.errors).map_err(|_| FAILED)?;
    if args.check && pass.untidy { Err(UNTIDY) } else { Ok(()) }
}

struct Pass<'a> {
    args: &'a Args,
    context: &'a Context,
    untidy: bool,
    errors: Diagnostics,
}

impl Pass<'_> {
    /// Returns whether the target exists.
    fn target(&mut self, path: &Path) -> bool {
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => self.directory(path),
            Ok(_) if is_native(path) => self.format(path, File::open(path)),
            Ok(_) => {
                self.fail("format", path, format_args!("Its name must end in one of {}", ENDINGS.join(" ")))
            }
            Err(error) => {
                self.fail("find", path, error);
                return false;
            }
        }
        true
    }

    fn directory(&mut self, dir: &Path) {
        let mut entries = match fs::read_dir(dir).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Ok(entries) => entries,
            Err(error) => return self.fail("read", dir, error),
        };
        entries.retain(|entry| !is_ignored(&entry.file_name().to_string_lossy()));
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let path = path.strip_prefix(".").unwrap_or(&path);
            // A link to a directory is not followed.
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if self.args.recursive {
                    self.directory(path);
                }
            } else if is_native(path) {
                self.format(path, File::open(path));
            }
        }
    }

    fn format(&mut self, path: &Path, input: io::Result<impl Read>) {
        let mut source = Vec::new();
        if let Err(error) =
            input.and_then(|input| input.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut source))
        {
            return self.fail("read", path, error);
        }
        let name = ArcStr::from(path.to_string_lossy());
        let result = match nigari_format::format(&name, &source) {
            Ok(result) => result,
            Err(errors) => {
                let mut sources = Sources::new();
                sources.insert(name, nigari_format::readable(&source));
                self.context.ui.add_sources(&sources);
                return self.errors.extend(errors);
            }
        };
        let (&Args { list, write, diff, check, .. }, ui) = (self.args, &self.context.ui);
        if !(list || write || diff || check) {
            ui.print(result.strip_suffix(b"\n").unwrap_or(&result));
            return ui.print("\n");
        }
        if result == source {
            return;
        }
        self.untidy = true;
        if list {
            ui.line(&name);
        }
        if write && let Err(error) = fs::write(path, &result) {
            return self.fail("write", path, error);
        }
        if diff && (list || !check) {
            ui.print(difference(&name, &source, &result));
        }
    }

    fn fail(&mut self, action: &str, path: &Path, cause: impl std::fmt::Display) {
        self.errors
            .push(Diagnostic::error(format!("Cannot {action} {}", path.display()), format!("{cause}.")));
    }
}

fn is_native(path: &Path) -> bool {
    ENDINGS.iter().any(|ending| path.to_string_lossy().ends_with(ending))
}

/// Hidden files, and what editors leave behind.
fn is_ignored(name: &str) -> bool {
    name.starts_with('.') || name.ends_with('~') || (name.starts_with('#') && name.ends_with('#'))
}

fn difference(name: &str, old: &[u8], new: &[u8]) -> String {
    let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
    let lines = similar::TextDiff::from_lines(&*old, &*new);
    lines.unified_diff().header(&format!("old/{name}"), &format!("new/{name}")).to_string()
}

/// The shortest path from `base` to `target`, by their names alone.
fn relative(base: &Path, target: &Path) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in base.join(target).components() {
        match part {
            Component::ParentDir => _ = whole.pop(),
            part => whole.push(part),
        }
    }
    let shared = base.components().zip(whole.components()).take_while(|(a, b)| a == b).count();
    let up = base.components().skip(shared).map(|_| Component::ParentDir);
    let path: PathBuf = up.chain(whole.components().skip(shared)).collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}
