//! OAuth's authorization code grant with PKCE, as a host's service `login.v1` describes it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nigari_http::{Client, Method, Request, Url};
use nigari_install::Offer;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::error::{Error, OrFail, Result};

const FAILED: &str = "The host gave no token";
const FIRST_PORT: u16 = 1024;
/// A browser opens connections that it never uses.
const SILENCE: Duration = Duration::from_secs(2);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

#[derive(Deserialize)]
struct Service {
    client: String,
    grant_types: Option<Vec<String>>,
    authz: String,
    token: String,
    ports: Option<(u16, u16)>,
    #[serde(default)]
    scopes: Vec<String>,
}

pub(super) struct Authorization {
    service: Service,
    page: Url,
    token_url: Url,
}

impl Authorization {
    /// The error completes a sentence about the service.
    pub fn new(description: &Value, offer: &Offer) -> std::result::Result<Self, String> {
        let service = Service::deserialize(description).map_err(|error| format!("is invalid: {error}"))?;
        if service.grant_types.as_ref().is_some_and(|types| !types.iter().any(|name| name == "authz_code")) {
            return Err("lacks the grant type authz_code, the only one that nigari supports".to_owned());
        }
        let (page, token_url) =
            offer.resolve(&service.authz).zip(offer.resolve(&service.token)).ok_or("has an invalid URL")?;
        Ok(Self { service, page, token_url })
    }

    /// `visit` sends the user to a page, which in the end sends the browser back to this process.
    pub fn obtain(self, client: &Client, visit: &dyn Fn(&Url)) -> Result<String> {
        let Self { service, mut page, token_url } = self;
        let (listener, redirect) = listen(service.ports.unwrap_or((FIRST_PORT, u16::MAX)))?;
        let (state, verifier) =
            (Uuid::new_v4().to_string(), format!("{}.{}", Uuid::new_v4(), Uuid::new_v4()));
        let shared = [("client_id", service.client.as_str()), ("redirect_uri", redirect.as_str())];
        page.query_pairs_mut()
            .extend_pairs(shared)
            .extend_pairs([("response_type", "code"), ("state", &state), ("code_challenge_method", "S256")])
            .append_pair("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier)))
            .extend_pairs(Some(("scope", service.scopes.join(" "))).filter(|(_, scopes)| !scopes.is_empty()));
        visit(&page);

        let code = loop {
            let (connection, _) = listener.accept().or_fail(FAILED)?;
            if let Some(outcome) = receive(&connection, &redirect, &state) {
                break outcome?;
            }
        };
        let form = [("grant_type", "authorization_code"), ("code", &code), ("code_verifier", &verifier)];
        let request = Request::new(Method::POST, token_url).header("accept", "application/json");
        let response = client.send(&request.form(form.into_iter().chain(shared))).or_fail(FAILED)?;
        let answer: Value = response.json().unwrap_or_default();
        match answer["access_token"]
            .as_str()
            .filter(|token| response.status.is_success() && !token.is_empty())
        {
            Some(token) => Ok(token.to_owned()),
            None => Err(Error::new(
                FAILED,
                format!("It answered {}, with the error {}.", response.status, answer["error"]),
            )),
        }
    }
}

fn listen((first, last): (u16, u16)) -> Result<(TcpListener, Url)> {
    const FAILED: &str = "Cannot wait for the browser";
    let bind = |port| Some((TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?, port));
    let (listener, port) = (first.max(FIRST_PORT)..=last).find_map(bind).ok_or_else(|| {
        Error::new(FAILED, format!("The host allows the ports {first} to {last}, and none of them is free."))
    })?;
    Ok((listener, Url::parse(&format!("http://localhost:{port}/login")).or_fail(FAILED)?))
}

/// Answers one request. `None` if it is not the host's reply to this login.
fn receive(mut connection: &TcpStream, own: &Url, state: &str) -> Option<Result<String>> {
    connection.set_read_timeout(Some(SILENCE)).ok()?;
    let lines = BufReader::new(connection.take(MAX_REQUEST_BYTES)).lines().map_while(std::io::Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let url = own.join(head.first()?.split(' ').nth(1)?).ok()?;
    let field =
        |wanted| url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value.into_owned());
    let refusal =
        || field("error").map(|error| Err(Error::new(FAILED, format!("It sent the error {error:?}."))));
    let outcome = field("code").map(Ok).or_else(refusal).filter(|_| field("state").as_deref() == Some(state));
    let (status, text) = match outcome {
        Some(_) => ("200 OK", "You can close this page. The terminal shows the result."),
        None => ("400 Bad Request", "This is not the login that nigari is waiting for."),
    };
    write!(connection, "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n{text}\n")
        .ok();
    outcome
}
