//! Why a call to AWS failed.

use std::fmt;

use aws_runtime::retries::classifiers::{THROTTLING_ERRORS, TRANSIENT_ERRORS};
use nigari_http::{Response, StatusCode};

use crate::xml;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The settings or a profile cannot be used.
    #[error("{0}")]
    Config(String),
    #[error("no AWS credentials from {origin}: {cause}")]
    Credentials { origin: String, cause: String, is_transient: bool },
    #[error(transparent)]
    Http(#[from] nigari_http::Error),
    #[error(transparent)]
    Refused(Refusal),
}

impl Error {
    /// Whether trying again may help.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Config(_) => false,
            Self::Credentials { is_transient, .. } => *is_transient,
            Self::Http(error) => error.is_transient(),
            Self::Refused(refusal) => refusal.is_transient(),
        }
    }
}

/// An answer that is not a success.
#[derive(Debug, thiserror::Error)]
pub struct Refusal {
    pub status: StatusCode,
    /// The service's name for the problem, or empty.
    pub code: String,
    pub message: String,
}

impl Refusal {
    /// Reads the XML of S3 and STS, or the JSON of the other services.
    pub fn new(response: &Response) -> Self {
        let (code, message) = match response.json::<serde_json::Value>() {
            Ok(json) => {
                let text = |name: &str| Some(json.get(name)?.as_str()?.to_owned());
                let code = text("__type").and_then(|name| name.rsplit('#').next().map(str::to_owned));
                (code, text("message").or_else(|| text("Message")))
            }
            Err(_) => (xml::text(&response.body, "Code"), xml::text(&response.body, "Message")),
        };
        Self { status: response.status, code: code.unwrap_or_default(), message: message.unwrap_or_default() }
    }

    /// Most services throttle with the status 400.
    pub fn is_transient(&self) -> bool {
        nigari_http::is_transient(self.status)
            || THROTTLING_ERRORS.iter().chain(TRANSIENT_ERRORS).any(|code| *code == self.code)
    }

    pub fn is_denied(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 403)
            || matches!(
                self.code.as_str(),
                "AccessDeniedException"
                    | "ExpiredToken"
                    | "ExpiredTokenException"
                    | "InvalidSignatureException"
                    | "InvalidToken"
                    | "UnrecognizedClientException"
            )
    }

    pub(crate) fn asks_for_retry(response: &Response) -> bool {
        !response.status.is_success() && Self::new(response).is_transient()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the server answered {}", self.status)?;
        [&self.code, &self.message]
            .iter()
            .filter(|text| !text.is_empty())
            .try_for_each(|text| write!(f, ": {text}"))
    }
}
