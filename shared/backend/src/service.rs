//! What the backends that speak a service's HTTP API do alike: send, judge an answer, and pack a state.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use nigari_http::{Client, Request, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

/// Where the services put the message of an error.
const MESSAGES: [&str; 6] =
    ["/error/message", "/message", "/errors/0/detail", "/errors/0/title", "/errors/0", "/Errors/0/What"];
const MAX_MESSAGE: usize = 500;
const MAX_UNPACKED: u64 = 4 << 30;

/// An answer, with the action that its errors name.
pub(crate) struct Answer {
    pub action: String,
    pub response: Response,
}

pub(crate) fn send(client: &Client, action: String, request: &Request) -> Result<Answer> {
    send_while(client, action, request, &|| true)
}

pub(crate) fn send_while(
    client: &Client,
    action: String,
    request: &Request,
    wanted: &dyn Fn() -> bool,
) -> Result<Answer> {
    match client.send_while(request, wanted) {
        Ok(response) => Ok(Answer { action, response }),
        Err(cause) => Err(Error::unsent(action, cause)),
    }
}

impl Answer {
    pub fn status(&self) -> u16 {
        self.response.status.as_u16()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.response.header(name)
    }

    pub fn success(self) -> Result<Self> {
        if self.response.status.is_success() { Ok(self) } else { Err(self.refusal()) }
    }

    /// For a removal, to which it is all one that the thing was gone already.
    pub fn success_or_gone(self) -> Result<()> {
        if self.status() == 404 { Ok(()) } else { self.success().map(drop) }
    }

    /// The body of a success.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let answer = self.success()?;
        answer.response.json().map_err(|error| answer.malformed(error))
    }

    pub fn required_header(&self, name: &str) -> Result<String> {
        self.header(name).map(str::to_owned).ok_or_else(|| self.malformed(format!("it has no {name} header")))
    }

    pub fn malformed(&self, cause: impl std::fmt::Display) -> Error {
        Error::rejected(&self.action, format!("the server's answer cannot be used: {cause}"))
    }

    pub fn refusal(&self) -> Error {
        Error::answered(&self.action, self.response.status, self.message())
    }

    /// What the server says is wrong.
    pub fn message(&self) -> String {
        let document: Value = self.response.json().unwrap_or_default();
        let text = String::from_utf8_lossy(&self.response.body);
        let message = MESSAGES.iter().find_map(|pointer| document.pointer(pointer)?.as_str());
        let message = message.or(self.header("x-ms-error-code")).unwrap_or(&text);
        message.trim().chars().take(MAX_MESSAGE).collect()
    }
}

pub(crate) fn with_query<'a>(mut url: Url, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Url {
    for (name, value) in pairs {
        url.query_pairs_mut().append_pair(name, value);
    }
    url
}

/// An HTTP address, which gets `scheme` if it names none.
pub(crate) fn parse_address(text: &str, scheme: &str) -> Option<Url> {
    let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("{scheme}://{text}") });
    url.ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

pub(crate) fn not_logged_in(action: &str, cause: nigari_login::Error) -> Error {
    match cause {
        nigari_login::Error::Config(text) => Error::Config(text),
        nigari_login::Error::Denied(text) => Error::denied(action, text),
        nigari_login::Error::Failed(text) => Error::failed(action, text),
    }
}

pub(crate) fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder
        .write_all(bytes)
        .and_then(|()| encoder.finish())
        .map_err(|error| Error::io("pack the state", error))
}

pub(crate) fn gunzip(bytes: &[u8], place: &str) -> Result<Vec<u8>> {
    let (mut decoder, mut unpacked) = (GzDecoder::new(bytes).take(MAX_UNPACKED), Vec::new());
    let action = || format!("unpack {place}");
    decoder.read_to_end(&mut unpacked).map_err(|error| Error::rejected(action(), error))?;
    if decoder.limit() == 0 {
        Err(Error::rejected(action(), "it is larger than 4 GiB"))
    } else {
        Ok(unpacked)
    }
}
