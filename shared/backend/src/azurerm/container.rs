//! A container of blobs, and how the service encrypts them.

use base64::prelude::{BASE64_STANDARD, Engine};
use nigari_aws::xml;
use nigari_http::{Method, Request, under};
use sha2::{Digest, Sha256};

use super::account::Account;
use crate::Result;
use crate::arguments::Arguments;
use crate::service::{Answer, with_query};

pub(super) struct Container {
    account: Account,
    name: String,
    /// For each call that reads or writes a blob's content or metadata.
    key_headers: Vec<(String, String)>,
    /// For each that writes them.
    scope: Option<String>,
}

impl Container {
    pub fn new(arguments: &Arguments, account: Account) -> Result<Self> {
        let name = arguments.required("container_name", &[])?;
        let is_word =
            |word: &str| !word.is_empty() && word.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9'));
        if !(3..=63).contains(&name.len()) || !name.split('-').all(is_word) {
            return Err(arguments.invalid(
                "\"container_name\" must be 3 to 63 lower-case letters, digits and single hyphens between them",
            ));
        }
        // The second is how OpenTofu 1.12 spells it.
        let scope = arguments.text("encryption_scope", &["ARM_ENCRYPTION_SCOPE", "ARM_ENCYRPTION_SCOPE"]);
        let key_headers = match arguments.text("customer_provided_key", &["ARM_CUSTOMER_PROVIDED_KEY"]) {
            Some(_) if scope.is_some() => {
                return Err(arguments
                    .invalid("\"customer_provided_key\" and \"encryption_scope\" cannot both be set"));
            }
            Some(text) => {
                let key = BASE64_STANDARD.decode(&text).ok().filter(|key| key.len() == 32);
                let key = key.ok_or_else(|| {
                    arguments.invalid("\"customer_provided_key\" is not 32 bytes in Base64")
                })?;
                let digest = BASE64_STANDARD.encode(Sha256::digest(key));
                let values = [("algorithm", "AES256".to_owned()), ("key", text), ("key-sha256", digest)];
                values.map(|(name, value)| (format!("x-ms-encryption-{name}"), value)).into()
            }
            None => Vec::new(),
        };
        Ok(Self { account, name, key_headers, scope })
    }

    pub fn place(&self, blob: &str) -> String {
        format!("azurerm://{}/{}/{blob}", self.account.name, self.name)
    }

    pub fn list(&mut self, prefix: &str) -> Result<Vec<String>> {
        let (mut names, mut marker) = (Vec::new(), None);
        loop {
            let query = [("restype", "container"), ("comp", "list"), ("prefix", prefix)];
            let query = query.into_iter().chain(marker.as_deref().map(|marker| ("marker", marker)));
            let request = Request::get(with_query(under(&self.account.url()?, [self.name.as_str()]), query));
            let answer = self.send("list", prefix, request, &|| true)?.success()?;
            let body = &answer.response.body;
            names.extend(xml::texts(body, "Name").ok_or_else(|| answer.malformed("it is not XML"))?);
            marker = xml::text(body, "NextMarker").filter(|marker| !marker.is_empty());
            if marker.is_none() {
                return Ok(names);
            }
        }
    }

    /// A request about a blob, or about a part of it such as its `lease`.
    pub fn request<'a>(&self, method: Method, blob: &str, part: Option<&str>) -> Result<Request<'a>> {
        let url =
            with_query(under(&self.account.url()?, [&self.name, blob]), part.map(|part| ("comp", part)));
        if method == Method::DELETE || part == Some("lease") {
            return Ok(Request::new(method, url));
        }
        let scope = self.scope.clone().filter(|_| method == Method::PUT);
        let scope = scope.map(|scope| ("x-ms-encryption-scope".to_owned(), scope));
        Ok(Request::new(method, url).headers(self.key_headers.clone()).headers(scope))
    }

    pub fn send(
        &mut self,
        verb: &str,
        blob: &str,
        request: Request,
        wanted: &dyn Fn() -> bool,
    ) -> Result<Answer> {
        self.account.send(format!("{verb} {}", self.place(blob)), request, wanted)
    }
}
