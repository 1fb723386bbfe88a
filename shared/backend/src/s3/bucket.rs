//! The four calls to S3 that the backend needs.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, StatusCode};
use md5::{Digest, Md5};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::Sha256;
use url::{Host, Url};

use super::aws::{Aws, Service, refusal};
use super::xml;
use crate::arguments::Arguments;
use crate::{Error, Result};
use nigari_http::{Request, Response};

/// What a signature requires to be escaped.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');

type Headers = Vec<(String, String)>;

pub(super) struct Bucket {
    pub name: String,
    service: Service,
    /// The bucket's own URL, without a slash at the end.
    base: Url,
    read_headers: Headers,
    write_headers: Headers,
    send_checksum: bool,
}

#[derive(Default)]
pub(super) struct Object {
    pub bytes: Vec<u8>,
    pub etag: Option<String>,
}

/// What must be true of the stored object for a write to happen.
#[derive(Clone, PartialEq)]
pub(super) enum Condition {
    Always,
    Absent,
    Etag(String),
}

pub(super) enum Written {
    Yes {
        etag: Option<String>,
    },
    /// The condition was false, or the server does not know conditions.
    No(Error),
}

fn header(name: &str, value: impl Into<String>) -> (String, String) {
    (name.to_owned(), value.into())
}

fn query<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let escape = |text| utf8_percent_encode(text, RESERVED);
    pairs
        .into_iter()
        .map(|(key, value)| format!("{}={}", escape(key), escape(value)))
        .collect::<Vec<_>>()
        .join("&")
}

fn etag(response: &Response) -> Option<String> {
    Some(response.headers.get("etag")?.to_str().ok()?.to_owned())
}

/// The headers that encryption adds to reads and to writes.
fn encryption_headers(arguments: &Arguments) -> Result<(Headers, Headers)> {
    const SSE: &str = "x-amz-server-side-encryption";
    let kms_key = arguments.text("kms_key_id", &[]);
    let customer_key = arguments.text("sse_customer_key", &["AWS_SSE_CUSTOMER_KEY"]);
    match (kms_key, customer_key) {
        (Some(_), Some(_)) => {
            Err(arguments.invalid("\"kms_key_id\" and \"sse_customer_key\" cannot both be set"))
        }
        _ if !arguments.flag("encrypt", &[])? => Ok(Default::default()),
        (None, None) => Ok((Vec::new(), vec![header(SSE, "AES256")])),
        (Some(key), None) => {
            Ok((Vec::new(), vec![header(SSE, "aws:kms"), header(&format!("{SSE}-aws-kms-key-id"), key)]))
        }
        (None, Some(key)) => {
            let bytes = (BASE64_STANDARD.decode(&key).ok().filter(|bytes| bytes.len() == 32))
                .ok_or_else(|| arguments.invalid("\"sse_customer_key\" must be 32 bytes in base64"))?;
            let headers = vec![
                header(&format!("{SSE}-customer-algorithm"), "AES256"),
                header(&format!("{SSE}-customer-key"), key),
                header(&format!("{SSE}-customer-key-md5"), BASE64_STANDARD.encode(Md5::digest(bytes))),
            ];
            Ok((headers.clone(), headers))
        }
    }
}

impl Bucket {
    pub fn new(arguments: &Arguments, aws: &Aws) -> Result<Self> {
        let name = arguments.required("bucket", &[])?;
        let service = Service::new(arguments, "s3", "endpoint", &aws.region)?;
        let path_style = arguments.flag("use_path_style", &[])? || arguments.flag("force_path_style", &[])?;
        // A name with dots would not match the endpoint's wildcard certificate.
        let is_label =
            name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        let mut base = service.url.clone();
        let prefix = service.url.path().trim_end_matches('/');
        match service.url.host() {
            Some(Host::Domain(host)) if is_label && !path_style => {
                (base.set_host(Some(&format!("{name}.{host}"))))
                    .map_err(|error| arguments.invalid(format!("\"bucket\" is invalid: {error}")))?;
            }
            _ => base.set_path(&format!("{prefix}/{}", utf8_percent_encode(&name, RESERVED))),
        }
        let (read_headers, mut write_headers) = encryption_headers(arguments)?;
        write_headers.push(header("content-type", "application/json"));
        write_headers.extend(arguments.text("acl", &[]).map(|acl| header("x-amz-acl", acl)));
        let send_checksum = !arguments.flag("skip_s3_checksum", &[])?;
        Ok(Self { name, service, base, read_headers, write_headers, send_checksum })
    }

    fn request<'a>(&self, method: Method, key: &str, headers: Headers, body: &'a [u8]) -> Request<'a> {
        let mut url = self.base.clone();
        let prefix = self.base.path().trim_end_matches('/');
        url.set_path(&format!("{prefix}/{}", utf8_percent_encode(key, RESERVED_IN_PATH)));
        Request::new(method, url).headers(headers).body(body)
    }

    fn action(&self, verb: &str, key: &str) -> String {
        format!("{verb} s3://{}/{key}", self.name)
    }

    pub fn get(&self, aws: &Aws, key: &str) -> Result<Option<Object>> {
        let action = self.action("read", key);
        let request = self.request(Method::GET, key, self.read_headers.clone(), &[]);
        let response = aws.call(&self.service, &action, request)?;
        match response.status {
            StatusCode::OK => Ok(Some(Object { etag: etag(&response), bytes: response.body })),
            StatusCode::NOT_FOUND
                if xml::text(&response.body, "Code").is_none_or(|code| code == "NoSuchKey") =>
            {
                Ok(None)
            }
            _ => Err(refusal(&action, &response)),
        }
    }

    pub fn put(
        &self,
        aws: &Aws,
        key: &str,
        body: &[u8],
        tags: &[(String, String)],
        condition: &Condition,
    ) -> Result<Written> {
        let mut headers = self.write_headers.clone();
        if self.send_checksum {
            headers.push(header("x-amz-checksum-sha256", BASE64_STANDARD.encode(Sha256::digest(body))));
        }
        if !tags.is_empty() {
            headers.push(header("x-amz-tagging", query(tags.iter().map(|(key, value)| (&**key, &**value)))));
        }
        match condition {
            Condition::Always => {}
            Condition::Absent => headers.push(header("if-none-match", "*")),
            Condition::Etag(etag) => headers.push(header("if-match", etag)),
        }
        let action = self.action("write", key);
        let response = aws.call(&self.service, &action, self.request(Method::PUT, key, headers, body))?;
        match response.status.as_u16() {
            200..300 => Ok(Written::Yes { etag: etag(&response) }),
            404 | 409 | 412 | 501 if *condition != Condition::Always => {
                Ok(Written::No(refusal(&action, &response)))
            }
            _ => Err(refusal(&action, &response)),
        }
    }

    pub fn delete(&self, aws: &Aws, key: &str) -> Result<()> {
        let action = self.action("delete", key);
        let response =
            aws.call(&self.service, &action, self.request(Method::DELETE, key, Vec::new(), &[]))?;
        if response.status.is_success() { Ok(()) } else { Err(refusal(&action, &response)) }
    }

    /// The keys that start with `prefix`. A policy may allow one state and no listing, which counts as no keys.
    pub fn list(&self, aws: &Aws, prefix: &str) -> Result<Vec<String>> {
        let action = self.action("list", prefix);
        let mut keys = Vec::new();
        let mut token: Option<String> = None;
        loop {
            let next_page = token.as_deref().map(|token| ("continuation-token", token));
            let mut url = self.base.clone();
            url.set_query(Some(&query(
                [("list-type", "2"), ("prefix", prefix)].into_iter().chain(next_page),
            )));
            let request = Request::get(url);
            let response = aws.call(&self.service, &action, request)?;
            if !response.status.is_success() {
                let denied = xml::text(&response.body, "Code").is_some_and(|code| code == "AccessDenied");
                return if denied { Ok(keys) } else { Err(refusal(&action, &response)) };
            }
            let page = xml::texts(&response.body, "Key");
            keys.extend(page.ok_or_else(|| Error::failed(&action, "the answer is not XML"))?);
            token = xml::text(&response.body, "NextContinuationToken").filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(keys);
            }
        }
    }
}
