//! Uploads through the remote `scp` program, which every SSH server has where SFTP may be off.

use std::path::Path;

use russh::ChannelStream;
use russh::client::Msg;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};

use super::SshError;
use super::connection::Platform;
use super::session::Session;

/// Who may use a new file.
#[derive(Clone, Copy)]
pub(super) enum Access {
    Document,
    Script,
}

/// Writes `size` bytes of `content` to the remote path `destination`.
pub(super) async fn upload(
    session: &Session,
    destination: &str,
    access: Access,
    size: u64,
    content: impl AsyncRead + Unpin,
) -> Result<(), SshError> {
    let (folder, name) = match destination.rsplit_once('/') {
        // As in OpenTofu, the file in such a folder is named after the folder.
        Some((folder, "")) if !folder.is_empty() => {
            (folder, folder.rsplit('/').find(|name| !name.is_empty()).unwrap_or(folder))
        }
        Some(("", name)) => ("/", name),
        Some(parts) => parts,
        None => (".", destination),
    };
    let mut sink = Sink::open(session, "-t", folder).await?;
    sink.file(name, access, size, content).await?;
    sink.close().await
}

/// Copies a folder into `destination`, or only what it holds if `source` ends in a slash.
pub(super) async fn upload_folder(
    session: &Session,
    destination: &str,
    source: &Path,
) -> Result<(), SshError> {
    let skipped = usize::from(source.as_os_str().as_encoded_bytes().ends_with(b"/"));
    let mut sink = Sink::open(session, "-rt", destination).await?;
    let mut open_depth = skipped;
    for entry in walkdir::WalkDir::new(source).follow_links(true).min_depth(skipped) {
        let entry = entry.map_err(std::io::Error::from)?;
        while open_depth > entry.depth() {
            sink.send("E").await?;
            open_depth -= 1;
        }
        let name = entry.file_name().to_string_lossy();
        if entry.file_type().is_dir() {
            sink.send(&format!("D0755 0 {name}")).await?;
            open_depth += 1;
        } else {
            let file = tokio::fs::File::open(entry.path()).await?;
            sink.file(&name, Access::Document, file.metadata().await?.len(), file).await?;
        }
    }
    for _ in skipped..open_depth {
        sink.send("E").await?;
    }
    sink.close().await
}

/// Makes a path one word for the remote shell.
pub(super) fn quote(path: &str, platform: Platform) -> Result<String, SshError> {
    let quoted = match platform {
        Platform::Unix => shlex::try_quote(path).ok().map(Into::into),
        Platform::Windows => (!path.contains(['"', '%', '\n'])).then(|| format!("\"{path}\"")),
    };
    quoted.ok_or(SshError::BadName)
}

/// The receiving `scp`, which acknowledges each step.
struct Sink(BufReader<ChannelStream<Msg>>);

impl Sink {
    async fn open(session: &Session, flags: &str, folder: &str) -> Result<Self, SshError> {
        let command = format!("scp {flags} -- {}", quote(folder, session.platform)?);
        let mut sink = Self(BufReader::new(session.start(&command).await?.into_stream()));
        sink.acknowledged().await?;
        Ok(sink)
    }

    async fn file(
        &mut self,
        name: &str,
        access: Access,
        size: u64,
        content: impl AsyncRead + Unpin,
    ) -> Result<(), SshError> {
        let mode = match access {
            Access::Document => "0644",
            Access::Script => "0755",
        };
        self.send(&format!("C{mode} {size} {name}")).await?;
        if tokio::io::copy(&mut content.take(size), &mut self.0).await? != size {
            return Err(SshError::Upload("the file shrank while it was being sent".into()));
        }
        self.0.write_u8(0).await?;
        self.acknowledged().await
    }

    async fn send(&mut self, line: &str) -> Result<(), SshError> {
        if line.contains('\n') {
            return Err(SshError::BadName);
        }
        self.0.write_all(format!("{line}\n").as_bytes()).await?;
        self.acknowledged().await
    }

    async fn acknowledged(&mut self) -> Result<(), SshError> {
        self.0.flush().await?;
        match self.0.read_u8().await {
            Ok(0) => Ok(()),
            Ok(_) => {
                let mut complaint = Vec::new();
                (&mut self.0).take(4096).read_until(b'\n', &mut complaint).await?;
                Err(SshError::Upload(String::from_utf8_lossy(&complaint).trim().to_owned()))
            }
            Err(_) => {
                Err(SshError::Upload("scp ended early; it must be installed on the remote machine".into()))
            }
        }
    }

    async fn close(mut self) -> Result<(), SshError> {
        self.0.shutdown().await?;
        tokio::io::copy(&mut self.0, &mut tokio::io::sink()).await?;
        Ok(())
    }
}
