//! Asks an external key provider or method: JSON goes to its input, and it prints a header line and then JSON.

use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::site::Site;

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 2 << 30;
const MAX_COMPLAINT_BYTES: usize = 4096;

#[derive(Deserialize)]
struct Header {
    magic: String,
    version: u64,
}

/// `magic` is what the program's header must say that it is.
pub(crate) fn ask<T: DeserializeOwned>(
    site: &Site,
    command: &[String],
    magic: &str,
    input: Vec<u8>,
) -> Result<T, String> {
    let (program, arguments) = command.split_first().ok_or("the command is empty")?;
    if site.is_coordinator() {
        return Err(format!("only the program {program} can do this, and a coordinator runs none"));
    }
    let output = run(Command::new(program).args(arguments).current_dir(site.dir()), input)
        .map_err(|cause| format!("{program} {cause}"))?;
    let mut lines = output.splitn(2, |byte| *byte == b'\n');
    match serde_json::from_slice::<Header>(lines.next().unwrap_or_default()) {
        Ok(header) if header.magic == magic && header.version == 1 => {}
        _ => {
            return Err(format!(
                r#"{program} did not begin with the line {{"magic":"{magic}","version":1}}"#
            ));
        }
    }
    // The parser's own message could quote a key.
    let mut answers = serde_json::Deserializer::from_slice(lines.next().unwrap_or_default()).into_iter();
    answers
        .next()
        .and_then(Result::ok)
        .ok_or_else(|| format!("{program} did not answer as the protocol says"))
}

fn run(command: &mut Command, input: Vec<u8>) -> Result<Vec<u8>, String> {
    let deadline = Instant::now() + PATIENCE;
    let broken = |cause: io::Error| format!("cannot be run: {cause}");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(broken)?;
    let (stdin, output, complaint) =
        (child.stdin.take(), drain(child.stdout.take()), drain(child.stderr.take()));
    // A program need not read its input.
    thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(&input)));
    let late = || format!("did not end within {} seconds", PATIENCE.as_secs());
    let status = loop {
        match child.try_wait().map_err(broken)? {
            Some(status) => break status,
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(2)),
            None => return Err(child.kill().and_then(|()| child.wait()).map_or_else(broken, |_| late())),
        }
    };
    let whole = |pipe: Receiver<_>| -> Result<Vec<u8>, String> {
        let read: io::Result<_> =
            pipe.recv_timeout(deadline.saturating_duration_since(Instant::now())).map_err(|_| late())?;
        read.map_err(broken)
    };
    if status.success() {
        return whole(output);
    }
    let mut complaint = whole(complaint)?;
    complaint.truncate(MAX_COMPLAINT_BYTES);
    Err(format!("failed ({status}): {}", String::from_utf8_lossy(&complaint).trim()))
}

/// Reads a pipe to its end on a thread of its own, so that a full one never stops the program.
fn drain(pipe: Option<impl Read + Send + 'static>) -> Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        let read = pipe.map_or(Ok(0), |pipe| pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes));
        sender.send(read.map(|_| bytes)).ok();
    });
    receiver
}
