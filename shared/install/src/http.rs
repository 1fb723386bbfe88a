//! Fetches documents and downloads, with limits on their size and a progress meter.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use nigari_http::{Client, Request, Response, Retries};
pub(crate) use nigari_http::{shown, under};
use serde::de::DeserializeOwned;
use url::Url;

use crate::error::{AtPath, Error, Result};
use crate::{CliConfig, Progress, archive};

const MAX_DOCUMENT_BYTES: u64 = 64 << 20;
const DEFAULT_TIMEOUT_SECONDS: u32 = 30;

pub(crate) struct Http(Client);

/// A small answer, read whole.
pub(crate) struct Document(pub Response);

impl Document {
    pub fn invalid(&self, cause: impl ToString) -> Error {
        Error::Protocol { url: shown(&self.0.url), cause: cause.to_string() }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.0.json().map_err(|error| self.invalid(error))
    }

    /// A relative one starts from where the document came from after redirects.
    pub fn link(&self, reference: &str) -> Result<Url> {
        let url = self.0.url.join(reference).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| self.invalid("a link in it is not an HTTP address"))
    }

    pub fn module_location(&self) -> Option<String> {
        self.0.header("x-terraform-get").map(str::to_owned)
    }

    /// Fails unless its status is one of success.
    pub fn accepted(self) -> Result<Self> {
        refusal(&self.0).map_or(Ok(self), Err)
    }

    /// As [`Self::accepted`], but `None` if there is no such document.
    pub fn found(self) -> Result<Option<Self>> {
        (self.0.status != 404).then(|| self.accepted()).transpose()
    }
}

fn refusal<Body>(response: &Response<Body>) -> Option<Error> {
    (!response.status.is_success())
        .then(|| Error::Status { url: shown(&response.url), status: response.status })
}

pub(crate) fn with_token(url: &Url, token: Option<&str>) -> Request<'static> {
    token.into_iter().fold(Request::get(url.clone()), Request::bearer)
}

impl Http {
    pub fn new(config: &CliConfig) -> Self {
        let usual = Retries::default();
        let retries = Retries { count: config.retries.unwrap_or(usual.count), ..usual };
        let silence = Duration::from_secs(config.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into());
        Self(Client::standard(retries, silence))
    }

    /// The answer, whatever its status.
    pub fn ask(&self, request: &Request) -> Result<Document> {
        let document = self.0.stream(request, |Response { status, headers, url, body: stream }| {
            let mut body = Vec::new();
            stream.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut body)?;
            Ok(Document(Response { status, headers, url, body }))
        })?;
        if document.0.body.len() as u64 > MAX_DOCUMENT_BYTES {
            return Err(document.invalid(format!("it is larger than {} MiB", MAX_DOCUMENT_BYTES >> 20)));
        }
        Ok(document)
    }

    pub fn get(&self, url: &Url, token: Option<&str>) -> Result<Document> {
        self.ask(&with_token(url, token))?.accepted()
    }

    /// As [`Self::get`], but `None` if there is no such document.
    pub fn find(&self, url: &Url, token: Option<&str>) -> Result<Option<Document>> {
        self.ask(&with_token(url, token))?.found()
    }

    pub fn download(
        &self,
        request: &Request,
        path: &Path,
        name: &str,
        progress: &dyn Progress,
    ) -> Result<()> {
        // A client would otherwise unpack a .tar.gz that its server labels as compressed for the transfer.
        let request = request.borrowed().header("accept-encoding", "identity");
        self.0.stream(&request, |response| match refusal(&response) {
            Some(error) => Ok(Err(error)),
            None => save(response, path, name, progress),
        })?
    }
}

/// The outer error is the network's, and worth another try.
fn save(
    response: Response<&mut dyn Read>,
    path: &Path,
    name: &str,
    progress: &dyn Progress,
) -> io::Result<Result<()>> {
    let length = response.header("content-length").and_then(|length| length.parse().ok());
    let (mut meter, mut body) = (progress.download(name, length), response.body.take(archive::MAX_BYTES));
    let (mut file, mut buffer) = (File::create(path), vec![0; 1 << 16]);
    while let Ok(open) = &mut file {
        let length = body.read(&mut buffer)?;
        if length == 0 {
            break;
        }
        meter.advance(length as u64);
        file = open.write_all(&buffer[..length]).and(file);
    }
    Ok(match body.limit() {
        0 => Err(Error::Archive(format!("it is larger than {} GiB", archive::MAX_BYTES >> 30))),
        _ => file.map(drop).at(path),
    })
}
