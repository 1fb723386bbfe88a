//! Answers a registry that asks for a login: with a password, or with a token from its token service.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nigari_http::{Method, Request};
use serde::Deserialize;

use super::Address;
use super::credentials::Login;
use crate::Services;
use crate::error::{Error, Result};
use crate::http::Document;

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

/// The `Authorization` header that meets the challenge in `refusal`.
pub(super) fn authorization(services: &Services, address: &Address, refusal: &Document) -> Result<String> {
    let challenge = refusal.0.header("www-authenticate").unwrap_or_default();
    let (scheme, parameters) = challenge.split_once(' ').unwrap_or((challenge, ""));
    let login = services.config.oci_credentials.find(address)?;
    match (scheme.to_lowercase().as_str(), login) {
        ("basic", Some(Login::Password { user, password })) => {
            Ok(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
        }
        ("bearer", Some(Login::Tokens { access: Some(token), .. })) => Ok(format!("Bearer {token}")),
        ("bearer", login) => {
            let realm =
                parameter(parameters, "realm").ok_or_else(|| refusal.invalid("it names no token service"))?;
            let (mut url, pull) = (refusal.link(realm)?, format!("repository:{}:pull", address.name));
            let mut fields = vec![("scope", parameter(parameters, "scope").unwrap_or(&pull))];
            fields.extend(parameter(parameters, "service").map(|service| ("service", service)));
            let request = if let Some(Login::Tokens { refresh, .. }) = &login {
                fields.extend([
                    ("grant_type", "refresh_token"),
                    ("refresh_token", refresh),
                    ("client_id", "nigari"),
                ]);
                Request::new(Method::POST, url).form(fields)
            } else {
                url.query_pairs_mut().extend_pairs(fields);
                match &login {
                    Some(Login::Password { user, password }) => Request::get(url).basic(user, password),
                    _ => Request::get(url),
                }
            };
            let answer = allowed(services.http.ask(&request)?, address)?.accepted()?;
            let Grant { token, access_token } = answer.json()?;
            let token = access_token.into_iter().chain(token).find(|token| !token.is_empty());
            token.map(|token| format!("Bearer {token}")).ok_or_else(|| answer.invalid("it has no token"))
        }
        _ => Err(denied(refusal, address)),
    }
}

pub(super) fn allowed(answer: Document, address: &Address) -> Result<Document> {
    if matches!(answer.0.status.as_u16(), 401 | 403) { Err(denied(&answer, address)) } else { Ok(answer) }
}

fn denied(answer: &Document, address: &Address) -> Error {
    Error::Unavailable(format!(
        "{address} answered {}; log in with docker, podman or oras, or add an oci_credentials block to the CLI \
         configuration",
        answer.0.status
    ))
}

/// From a list such as `realm="https://a/b",scope="c:pull,push"`.
fn parameter<'a>(mut list: &'a str, name: &str) -> Option<&'a str> {
    loop {
        let (key, rest) = list.split_once('=')?;
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        if key.trim_matches([' ', ',']).eq_ignore_ascii_case(name) {
            return Some(value);
        }
        list = rest;
    }
}
