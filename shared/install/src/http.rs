//! Fetches documents and downloads, with limits on size and a progress meter.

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

pub(crate) struct Http {
    client: Client,
}

/// A small answer, read whole.
pub(crate) struct Document {
    /// Where it came from after redirects, which is what its relative links start from.
    pub url: Url,
    pub body: Vec<u8>,
    /// The `X-Terraform-Get` header.
    pub module_location: Option<String>,
}

impl Document {
    pub fn invalid(&self, cause: impl ToString) -> Error {
        Error::Protocol { url: shown(&self.url), cause: cause.to_string() }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| self.invalid(error))
    }

    pub fn link(&self, reference: &str) -> Result<Url> {
        let url = self.url.join(reference).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| self.invalid("a link in it is not an HTTP address"))
    }
}

impl Http {
    pub fn new(config: &CliConfig) -> Self {
        let silence = Duration::from_secs(config.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into());
        let usual = Retries::default();
        Self {
            client: Client::standard(
                Retries { count: config.retries.unwrap_or(usual.count), ..usual },
                silence,
            ),
        }
    }

    pub fn get(&self, url: &Url, token: Option<&str>) -> Result<Document> {
        self.open(url, token, |response| {
            let module_location = response.header("x-terraform-get").map(str::to_owned);
            let mut document = Document { url: response.url, module_location, body: Vec::new() };
            let mut body = response.body.take(MAX_DOCUMENT_BYTES);
            body.read_to_end(&mut document.body)?;
            Ok(match body.limit() {
                0 => Err(document.invalid(format!("it is larger than {} MiB", MAX_DOCUMENT_BYTES >> 20))),
                _ => Ok(document),
            })
        })
    }

    /// As [`Self::get`], but `None` if there is no such document.
    pub fn find(&self, url: &Url, token: Option<&str>) -> Result<Option<Document>> {
        match self.get(url, token) {
            Err(Error::Status { status: 404, .. }) => Ok(None),
            result => result.map(Some),
        }
    }

    pub fn download(&self, url: &Url, path: &Path, name: &str, progress: &dyn Progress) -> Result<()> {
        let mut buffer = vec![0; 1 << 16];
        self.open(url, None, |response| {
            let length = response.header("content-length").and_then(|length| length.parse().ok());
            let mut meter = progress.download(name, length);
            let mut body = response.body.take(archive::MAX_BYTES);
            let mut file = match File::create(path) {
                Ok(file) => file,
                Err(error) => return Ok(Err(error).at(path)),
            };
            loop {
                match body.read(&mut buffer)? {
                    0 if body.limit() > 0 => return Ok(Ok(())),
                    0 => {
                        return Ok(Err(Error::Archive(format!(
                            "it is larger than {} GiB",
                            archive::MAX_BYTES >> 30
                        ))));
                    }
                    length => match file.write_all(&buffer[..length]) {
                        Ok(()) => meter.advance(length as u64),
                        failed => return Ok(failed.at(path)),
                    },
                }
            }
        })
    }

    /// `consume` reads a successful answer. Its outer error is the network's, and earns another try.
    fn open<T>(
        &self,
        url: &Url,
        token: Option<&str>,
        mut consume: impl FnMut(Response<&mut dyn Read>) -> io::Result<Result<T>>,
    ) -> Result<T> {
        let request = Request::get(url.clone()).header("accept-encoding", "identity");
        let request = token.into_iter().fold(request, Request::bearer);
        let outcome = self.client.stream(&request, |response| match response.status {
            status if status.is_success() => consume(response),
            status => Ok(Err(Error::Status { url: shown(url), status: status.as_u16() })),
        });
        outcome.map_err(|cause| Error::Transfer { url: shown(url), cause: cause.to_string() })?
    }
}
