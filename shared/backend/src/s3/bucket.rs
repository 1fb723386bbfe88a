//! The four calls to S3 that the backend needs.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use nigari_aws::{Aws, Refusal, Service, escape, object_request, xml};
use nigari_http::{Method, Request, Response, StatusCode, Url};
use sha2::Sha256;

use super::{failure, invalid};
use crate::arguments::Arguments;
use crate::{Error, Result};

type Headers = Vec<(String, String)>;

pub(super) struct Bucket {
    pub name: String,
    path_style: bool,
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
    pairs
        .into_iter()
        .map(|(key, value)| format!("{}={}", escape(key), escape(value)))
        .collect::<Vec<_>>()
        .join("&")
}

fn etag(response: &Response) -> Option<String> {
    response.header("etag").map(str::to_owned)
}

fn send(aws: &Aws, action: &str, request: Request) -> Result<Response> {
    aws.send(Service::S3, request).map_err(|error| failure(action, error))
}

fn refusal(aws: &Aws, action: &str, response: &Response) -> Error {
    let region = response.header("x-amz-bucket-region").map(str::to_owned);
    match region.or_else(|| xml::text(&response.body, "Region")) {
        Some(region) if region != aws.region() && matches!(response.status.as_u16(), 301 | 307 | 400) => {
            Error::rejected(
                action,
                format!("the bucket is in the region {region}, and \"region\" is {}", aws.region()),
            )
        }
        _ => failure(action, nigari_aws::Error::Refused(Refusal::new(response))),
    }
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
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let name = arguments.required("bucket", &[])?;
        if arguments.get("use_path_style").and(arguments.get("force_path_style")).is_some() {
            return Err(invalid("\"force_path_style\" and \"use_path_style\" cannot both be set"));
        }
        let path_style = arguments.flag("use_path_style", &[])? || arguments.flag("force_path_style", &[])?;
        let (read_headers, mut write_headers) = encryption_headers(arguments)?;
        write_headers.push(header("content-type", "application/json"));
        write_headers.extend(arguments.text("acl", &[]).map(|acl| header("x-amz-acl", acl)));
        let send_checksum = !arguments.flag("skip_s3_checksum", &[])?;
        Ok(Self { name, path_style, read_headers, write_headers, send_checksum })
    }

    fn url(&self, aws: &Aws) -> Result<Url> {
        aws.bucket_url(&self.name, self.path_style).map_err(invalid)
    }

    fn action(&self, verb: &str, key: &str) -> String {
        format!("{verb} s3://{}/{key}", self.name)
    }

    pub fn get(&self, aws: &Aws, key: &str) -> Result<Option<Object>> {
        let action = self.action("read", key);
        let request = object_request(Method::GET, &self.url(aws)?, key).headers(self.read_headers.clone());
        let response = send(aws, &action, request)?;
        match response.status {
            StatusCode::OK => Ok(Some(Object { etag: etag(&response), bytes: response.body })),
            StatusCode::NOT_FOUND => match xml::text(&response.body, "Code").as_deref() {
                Some("NoSuchKey") => Ok(None),
                // Any web server says this much. A listing tells whether a bucket is there.
                None | Some("NotFound") => self.list(aws, key).map(|_| None),
                Some(_) => Err(refusal(aws, &action, &response)),
            },
            _ => Err(refusal(aws, &action, &response)),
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
        let response = send(
            aws,
            &action,
            object_request(Method::PUT, &self.url(aws)?, key).headers(headers).body(body),
        )?;
        match response.status.as_u16() {
            200..300 => Ok(Written::Yes { etag: etag(&response) }),
            400 | 404 | 409 | 412 | 501 if *condition != Condition::Always => {
                Ok(Written::No(refusal(aws, &action, &response)))
            }
            _ => Err(refusal(aws, &action, &response)),
        }
    }

    pub fn delete(&self, aws: &Aws, key: &str) -> Result<()> {
        let action = self.action("delete", key);
        let response = send(aws, &action, object_request(Method::DELETE, &self.url(aws)?, key))?;
        if response.status.is_success() { Ok(()) } else { Err(refusal(aws, &action, &response)) }
    }

    /// The keys that start with `prefix`. A policy may allow one state and no listing, which counts as no keys.
    pub fn list(&self, aws: &Aws, prefix: &str) -> Result<Vec<String>> {
        let action = self.action("list", prefix);
        let mut keys = Vec::new();
        let mut token: Option<String> = None;
        loop {
            let next_page = token.as_deref().map(|token| ("continuation-token", token));
            let mut url = self.url(aws)?;
            url.set_query(Some(&query(
                [("list-type", "2"), ("prefix", prefix)].into_iter().chain(next_page),
            )));
            let response = send(aws, &action, Request::get(url))?;
            if !response.status.is_success() {
                let denied = xml::text(&response.body, "Code").is_some_and(|code| code == "AccessDenied");
                return if denied { Ok(keys) } else { Err(refusal(aws, &action, &response)) };
            }
            let page = xml::texts(&response.body, "Key");
            let is_web_page = xml::text(&response.body, "html").is_some();
            keys.extend(
                page.filter(|_| !is_web_page)
                    .ok_or_else(|| Error::rejected(&action, "the answer is not S3's"))?,
            );
            token = xml::text(&response.body, "NextContinuationToken").filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(keys);
            }
        }
    }
}
