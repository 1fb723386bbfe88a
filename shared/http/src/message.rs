//! Requests, answers and their URLs.

use std::borrow::Cow;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use url::{Position, Url, form_urlencoded};

#[derive(Clone)]
pub struct Request<'a> {
    pub method: Method,
    pub url: Url,
    /// Sent in place of the URL's path, from which `.` and `..` would be taken out. Already escaped.
    pub verbatim_path: Option<String>,
    pub headers: Vec<(String, String)>,
    pub body: Cow<'a, [u8]>,
}

impl<'a> Request<'a> {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, verbatim_path: None, headers: Vec::new(), body: Cow::default() }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn headers(mut self, headers: impl IntoIterator<Item = (String, String)>) -> Self {
        self.headers.extend(headers);
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {token}"))
    }

    pub fn basic(self, user: &str, password: &str) -> Self {
        self.header("authorization", basic(user, password))
    }

    pub fn body(self, body: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn json(self, body: &serde_json::Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string().into_bytes())
    }

    pub fn form(self, pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        self.header("content-type", "application/x-www-form-urlencoded").body(body.into_bytes())
    }

    /// The same request, without a copy of its body.
    pub fn borrowed(&self) -> Request<'_> {
        Request {
            method: self.method.clone(),
            url: self.url.clone(),
            verbatim_path: self.verbatim_path.clone(),
            headers: self.headers.clone(),
            body: Cow::Borrowed(&self.body),
        }
    }

    /// The URL as it is sent: without a login or a fragment.
    pub fn target(&self) -> String {
        let path = self.verbatim_path.as_deref().unwrap_or(self.url.path());
        format!("{}{path}{}", server(&self.url), &self.url[Position::AfterPath..Position::AfterQuery])
    }

    /// The `Authorization` for a login in the URL, unless the request has its own.
    pub(crate) fn url_login(&self) -> Option<String> {
        let has_own = self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        let (user, password) = (self.url.username(), self.url.password());
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
        (!has_own && (!user.is_empty() || password.is_some()))
            .then(|| basic(&decoded(user), &decoded(password.unwrap_or_default())))
    }
}

pub(crate) fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

pub struct Response<Body = Vec<u8>> {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Where it came from after redirects.
    pub url: Url,
    pub body: Body,
}

impl<Body> Response<Body> {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The time by the server's clock.
    pub fn date(&self) -> Option<SystemTime> {
        httpdate::parse_http_date(self.header("date")?).ok()
    }

    pub(crate) fn with_body<Other>(self, body: Other) -> (Response<Other>, Body) {
        (Response { status: self.status, headers: self.headers, url: self.url, body }, self.body)
    }
}

impl Response {
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.body)
    }
}

/// The scheme, host and port.
pub(crate) fn server(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort])
}

/// A URL without the parts that can hold a secret.
pub fn shown(url: &Url) -> String {
    server(url) + url.path()
}

/// Adds path segments, which are escaped as needed.
pub fn under<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}
