//! Why a request got no answer. An answer with a bad status is not an error here.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The settings or the request cannot be used.
    #[error("{0}")]
    Invalid(String),
    #[error("no answer from {server}: {cause}")]
    Network { server: String, cause: String },
    #[error("no secure connection to {server}: {cause}")]
    Tls { server: String, cause: rustls::Error },
    #[error("{server} redirects {problem}")]
    Redirect { server: String, problem: &'static str },
    #[error("the answer of {server} is larger than {} GiB", crate::client::MAX_BODY >> 30)]
    TooLarge { server: String },
    /// The sender no longer wanted the request when only its end remained.
    #[error("the request was withdrawn")]
    Withdrawn,
}

impl Error {
    /// Whether trying again may help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Network { .. })
    }

    pub(crate) fn of_exchange(server: String, error: ureq::Error) -> Self {
        match error {
            ureq::Error::Io(error) => match error.downcast::<rustls::Error>() {
                Ok(cause) => Self::Tls { server, cause },
                Err(error) => match error.downcast::<Self>() {
                    Ok(own) => own,
                    Err(error) => Self::Network { server, cause: error.to_string() },
                },
            },
            ureq::Error::Http(_) | ureq::Error::BadUri(_) => {
                Self::Invalid(format!("the request to {server} is invalid: {error}"))
            }
            _ => Self::Network { server, cause: error.to_string() },
        }
    }
}
