//! Why something cannot be encrypted or decrypted. No message holds a key or a passphrase.

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A key provider or a method, by its address, is configured wrongly or has failed.
    #[error("{address}: {cause}")]
    Failed { address: String, cause: String },
    #[error("it is encrypted, and neither the encryption block nor TF_ENCRYPTION has a method for it")]
    NotConfigured,
    #[error(
        "it is not encrypted, and the {0} block has no method for plain text; to migrate, add a fallback block \
         with an \"unencrypted\" method"
    )]
    Unencrypted(String),
    #[error("its encryption has the version {0:?}, which this nigari does not know")]
    Version(String),
    #[error("its encrypted form is damaged: {0}")]
    Damaged(String),
    #[error("no method can decrypt it:{}", .0.iter().map(|cause| format!("\n  {cause}")).collect::<String>())]
    Undecryptable(Vec<Error>),
}

impl Error {
    pub(crate) fn of(address: &str) -> impl Fn(String) -> Self {
        move |cause| Self::Failed { address: address.to_owned(), cause }
    }
}
