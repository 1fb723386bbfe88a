//! The `http` backend: one state at a URL, with optional URLs to lock and unlock it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue};
use md5::{Digest, Md5};
use nigari_http::{Client, Method, Request, Response, Retries, StatusCode, Tls, Verify, shown};
use nigari_value::Type;
use url::Url;

use crate::arguments::{Arguments, object_type};
use crate::bytes::{Backend, ByteStore, Payload, admit};
use crate::{Error, LockInfo, Result};

pub(crate) const PLACE_VARIABLES: &[(&str, &str)] = &[
    ("address", "TF_HTTP_ADDRESS"),
    ("update_method", "TF_HTTP_UPDATE_METHOD"),
    ("lock_address", "TF_HTTP_LOCK_ADDRESS"),
    ("lock_method", "TF_HTTP_LOCK_METHOD"),
    ("unlock_address", "TF_HTTP_UNLOCK_ADDRESS"),
    ("unlock_method", "TF_HTTP_UNLOCK_METHOD"),
];

pub(crate) fn schema() -> Type {
    object_type(&[
        (
            Type::String,
            "address update_method lock_address lock_method unlock_address unlock_method username password
             client_ca_certificate_pem client_certificate_pem client_private_key_pem",
        ),
        (Type::Number, "retry_max retry_wait_min retry_wait_max"),
        (Type::Bool, "skip_cert_verification"),
        (Type::map(Type::String), "headers"),
    ])
}

pub(crate) struct Http {
    client: Client,
    headers: Vec<(String, String)>,
    state: Endpoint,
    lock: Option<Endpoint>,
    unlock: Option<Endpoint>,
    held: Option<LockInfo>,
}

#[derive(Clone)]
struct Endpoint {
    method: Method,
    url: Url,
}

fn variable(name: &str) -> String {
    format!("TF_HTTP_{}", name.to_uppercase())
}

/// Every string argument has an environment variable that is named after it.
fn text(arguments: &Arguments, name: &str) -> Option<String> {
    arguments.text(name, &[&variable(name)])
}

fn endpoint(
    arguments: &Arguments,
    address: &str,
    method: &str,
    default_method: &str,
) -> Result<Option<Endpoint>> {
    let Some(url) = text(arguments, address) else { return Ok(None) };
    let url = Url::parse(&url)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| arguments.invalid(format!("{address:?} must be an http or https URL")))?;
    let method = (text(arguments, method).as_deref().unwrap_or(default_method).parse())
        .map_err(|_| arguments.invalid(format!("{method:?} is not an HTTP method")))?;
    Ok(Some(Endpoint { method, url }))
}

fn headers(arguments: &Arguments) -> Result<Vec<(String, String)>> {
    let mut headers = arguments.pairs("headers");
    let user = text(arguments, "username");
    for (name, value) in &headers {
        let problem = match name.parse::<HeaderName>().as_ref().map(HeaderName::as_str) {
            Ok("content-type" | "content-md5") => "is set by the backend itself",
            Ok("authorization") if user.is_some() => "cannot be combined with \"username\"",
            Ok(_) if value.is_ascii() && HeaderValue::from_str(value).is_ok() => continue,
            Ok(_) => "must have a value of printable ASCII",
            Err(_) => "has an invalid name",
        };
        return Err(arguments.invalid(format!("the header {name:?} {problem}")));
    }
    if let Some(user) = user {
        let token =
            BASE64_STANDARD.encode(format!("{user}:{}", text(arguments, "password").unwrap_or_default()));
        headers.push(("authorization".to_owned(), format!("Basic {token}")));
    }
    Ok(headers)
}

fn client(arguments: &Arguments) -> Result<Client> {
    let client =
        match (text(arguments, "client_certificate_pem"), text(arguments, "client_private_key_pem")) {
            (Some(chain), Some(key)) => Some((chain, key)),
            (None, None) => None,
            _ => {
                return Err(arguments
                    .invalid("\"client_certificate_pem\" and \"client_private_key_pem\" go together"));
            }
        };
    let tls = Tls {
        verify: Verify::unless(arguments.flag("skip_cert_verification", &[])?),
        roots: text(arguments, "client_ca_certificate_pem"),
        client,
        server_name: None,
    };
    let count =
        |name, default| arguments.count(name, &[&variable(name)]).map(|count| count.unwrap_or(default));
    let retries = Retries {
        count: count("retry_max", 2)?,
        first_pause: Duration::from_secs(count("retry_wait_min", 1)?.into()),
        longest_pause: Duration::from_secs(count("retry_wait_max", 30)?.into()),
    };
    arguments.http_client(tls, retries)
}

fn is_web_page(response: &Response) -> bool {
    response.body.trim_ascii_start().starts_with(b"<")
}

impl Http {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        Ok(Self {
            state: endpoint(arguments, "address", "update_method", "POST")?.ok_or_else(|| {
                arguments.invalid("the argument \"address\" (or TF_HTTP_ADDRESS) is required")
            })?,
            lock: endpoint(arguments, "lock_address", "lock_method", "LOCK")?,
            unlock: endpoint(arguments, "unlock_address", "unlock_method", "UNLOCK")?,
            headers: headers(arguments)?,
            client: client(arguments)?,
            held: None,
        })
    }

    /// Sends a request, and fails unless the answer has one of the `expected` statuses.
    fn call(&self, action: &str, to: Endpoint, body: &[u8], expected: &[u16]) -> Result<Response> {
        self.call_while(action, to, body, expected, &|| true)
    }

    fn call_while(
        &self,
        action: &str,
        to: Endpoint,
        body: &[u8],
        expected: &[u16],
        wanted: &dyn Fn() -> bool,
    ) -> Result<Response> {
        let action = format!("{action} the state at {}", shown(&to.url));
        let mut headers = self.headers.clone();
        if !body.is_empty() {
            headers.push(("content-type".to_owned(), "application/json".to_owned()));
            headers.push(("content-md5".to_owned(), BASE64_STANDARD.encode(Md5::digest(body))));
        }
        let request = Request::new(to.method, to.url).headers(headers).body(body);
        match self.client.send_while(&request, wanted).map_err(|error| Error::unsent(&action, error))? {
            // A login page at the end of a redirect is no sign that a write or a lock has worked.
            response
                if response.url != request.url && response.status.is_success() && is_web_page(&response) =>
            {
                Err(Error::denied(
                    action,
                    format!("the server redirects to the web page {}", shown(&response.url)),
                ))
            }
            response if expected.contains(&response.status.as_u16()) => Ok(response),
            response => {
                let target =
                    response.header("location").and_then(|location| response.url.join(location).ok());
                let detail = target.map(|url| {
                    format!("it points to {}; if the state is there, use that address", shown(&url))
                });
                Err(Error::answered(action, response.status, detail.unwrap_or_default()))
            }
        }
    }

    fn state_with(&self, method: Method) -> Endpoint {
        Endpoint { method, url: self.state.url.clone() }
    }

    fn release(&self, info: &LockInfo) -> Result<()> {
        let Some(endpoint) = self.unlock.clone() else { return Ok(()) };
        let response = self.call("unlock", endpoint, info.to_json("")?.as_bytes(), &[200, 409, 423])?;
        match response.status {
            StatusCode::OK => Ok(()),
            _ => Err(Error::Locked(LockInfo::from_json(&response.body))),
        }
    }
}

impl Backend for Http {
    fn workspaces(self: Box<Self>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn key(&self, _workspace: &str) -> String {
        // A query may tell states apart, and may also hold a token.
        let query =
            self.state.url.query().map(|query| format!("?{}", hex::encode(sha2::Sha256::digest(query))));
        shown(&self.state.url) + &query.unwrap_or_default()
    }

    fn open(self: Box<Self>, _workspace: &str) -> Result<Box<dyn ByteStore>> {
        Ok(self)
    }
}

impl ByteStore for Http {
    fn read(&mut self) -> Result<Option<Vec<u8>>> {
        let response = self.call("read", self.state_with(Method::GET), &[], &[200, 204, 404])?;
        Ok((response.status == StatusCode::OK).then_some(response.body))
    }

    fn write(&mut self, payload: &Payload) -> Result<()> {
        let mut endpoint = self.state.clone();
        if let Some(held) = &self.held {
            endpoint.url.query_pairs_mut().append_pair("ID", &held.id);
        }
        match self
            .call_while("write", endpoint, payload.bytes, &[200, 201, 204, 409, 423], payload.wanted)?
            .status
        {
            StatusCode::CONFLICT | StatusCode::LOCKED => {
                Err(Error::Conflict(format!("the state at {} or its lock", shown(&self.state.url))))
            }
            _ => Ok(()),
        }
    }

    fn delete(&mut self) -> Result<()> {
        self.call("delete", self.state_with(Method::DELETE), &[], &[200]).map(drop)
    }

    fn try_lock(&mut self, info: &LockInfo) -> Result<()> {
        let Some(endpoint) = self.lock.clone() else { return Ok(()) };
        let response = self.call("lock", endpoint, info.to_json("")?.as_bytes(), &[200, 409, 423])?;
        if response.status != StatusCode::OK {
            admit(LockInfo::from_json(&response.body), info)?;
        }
        self.held = Some(info.clone());
        Ok(())
    }

    fn unlock(&mut self) -> Result<()> {
        self.held.iter().try_for_each(|held| self.release(held))?;
        self.held = None;
        Ok(())
    }

    fn force_unlock(&mut self, id: &str) -> Result<()> {
        if self.unlock.is_none() {
            return Err(Error::Config("the backend \"http\" has no \"unlock_address\"".to_owned()));
        }
        self.release(&LockInfo { id: id.to_owned(), ..LockInfo::new("force-unlock") })
    }
}
