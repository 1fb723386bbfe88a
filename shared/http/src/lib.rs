//! The one HTTP client. It treats proxies, redirects, retries and certificates as OpenTofu's clients do.
//!
//! Every call blocks. From async code, make it on a thread of its own.

mod client;
mod connector;
mod error;
mod message;
mod proxy;
mod redirect;
mod retry;
#[cfg(test)]
mod tests;
mod tls;

pub use client::{Client, Settings};
pub use error::Error;
pub use http::{HeaderMap, Method, StatusCode};
pub use message::{Request, Response, shown, under};
pub use proxy::Proxies;
pub use retry::{Retries, is_transient};
pub use tls::{Tls, Verify, crypto_provider};
pub use url::Url;
