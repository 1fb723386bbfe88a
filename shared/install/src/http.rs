//! GET requests with retries, limits on size, and a progress meter for downloads.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde::de::DeserializeOwned;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, ResponseExt};
use url::Url;

use crate::error::{AtPath, Error, Result};
use crate::{CliConfig, Progress, archive};

const MAX_DOCUMENT_BYTES: u64 = 64 << 20;
const DEFAULT_RETRIES: u32 = 3;
const DEFAULT_TIMEOUT_SECONDS: u32 = 30;
const FIRST_PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct Http {
    agent: Agent,
    retries: u32,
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

/// A URL without the parts that can hold a secret.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
}

/// Adds path segments, which are escaped as needed.
pub(crate) fn under<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

fn interrupted(url: &Url, cause: impl ToString) -> Error {
    Error::Transfer { url: shown(url), cause: cause.to_string() }
}

impl Http {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds without CMake")]
    pub fn new(config: &CliConfig) -> Self {
        let timeout =
            Some(Duration::from_secs(config.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into()));
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let agent = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("nigari/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .timeout_connect(timeout)
            .timeout_per_read(timeout)
            .timeout_per_write(timeout);
        Self { agent: agent.build().into(), retries: config.retries.unwrap_or(DEFAULT_RETRIES) }
    }

    pub fn get(&self, url: &Url, token: Option<&str>) -> Result<Document> {
        self.retrying(|| {
            let mut response = self.open(url, token)?;
            let header = response.headers().get("x-terraform-get").and_then(|value| value.to_str().ok());
            let mut document = Document {
                url: Url::parse(&response.get_uri().to_string()).unwrap_or_else(|_| url.clone()),
                module_location: header.map(str::to_owned),
                body: Vec::new(),
            };
            let mut body = response.body_mut().as_reader().take(MAX_DOCUMENT_BYTES);
            body.read_to_end(&mut document.body).map_err(|error| interrupted(url, error))?;
            if body.limit() == 0 {
                return Err(document.invalid(format!("it is larger than {} MiB", MAX_DOCUMENT_BYTES >> 20)));
            }
            Ok(document)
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
        self.retrying(|| {
            let body = self.open(url, None)?.into_body();
            let mut meter = progress.download(name, body.content_length());
            let mut body = body.into_reader().take(archive::MAX_BYTES);
            let (mut file, mut buffer) = (File::create(path).at(path)?, vec![0; 1 << 16]);
            loop {
                match body.read(&mut buffer).map_err(|error| interrupted(url, error))? {
                    0 if body.limit() > 0 => return Ok(()),
                    0 => {
                        return Err(Error::Archive(format!(
                            "it is larger than {} GiB",
                            archive::MAX_BYTES >> 30
                        )));
                    }
                    length => {
                        file.write_all(&buffer[..length]).at(path)?;
                        meter.advance(length as u64);
                    }
                }
            }
        })
    }

    /// A redirect never carries the token on.
    fn open(&self, url: &Url, token: Option<&str>) -> Result<Response<Body>> {
        let mut request = self.agent.get(url.as_str()).header("Accept-Encoding", "identity");
        if let Some(token) = token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let response = request.call().map_err(|error| interrupted(url, error))?;
        if !response.status().is_success() {
            return Err(Error::Status { url: shown(url), status: response.status().as_u16() });
        }
        Ok(response)
    }

    fn retrying<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        for retry in 0..self.retries {
            match attempt() {
                Err(error @ (Error::Transfer { .. } | Error::Status { status: 408 | 429 | 500.., .. })) => {
                    tracing::debug!(%error, "trying again");
                    thread::sleep(FIRST_PAUSE * (1 << retry.min(6)));
                }
                result => return result,
            }
        }
        attempt()
    }
}
