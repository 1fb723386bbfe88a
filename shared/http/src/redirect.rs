//! Which redirects are followed, and which of them keep the login.

use std::borrow::Cow;

use http::Method;
use url::Url;

use crate::message::server;
use crate::{Error, Request, Response};

pub(crate) const MAX_REDIRECTS: usize = 10;

const LOGIN_HEADERS: [&str; 3] = ["authorization", "cookie", "www-authenticate"];

/// Turns `request` into the one that `response` redirects to, or returns false if it is the answer.
pub(crate) fn follow<Body>(
    request: &mut Request,
    response: &Response<Body>,
    first: &Url,
) -> Result<bool, Error> {
    let Some(location) = response.header("location") else { return Ok(false) };
    let is_read = matches!(request.method, Method::GET | Method::HEAD);
    match response.status.as_u16() {
        307 | 308 => {}
        301..=303 if is_read => {}
        // After a 301 or 302 the write has not happened, and the success of a GET would pass for its own.
        303 => {
            (request.method, request.body) = (Method::GET, Cow::default());
            request.headers.retain(|(name, _)| !name.to_lowercase().starts_with("content-"));
        }
        _ => return Ok(false),
    }
    let next = request.url.join(location).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let next = next.ok_or_else(|| Error::Redirect {
        server: server(&request.url),
        problem: "to something that is not an HTTP address",
    })?;
    if !keeps_login(first, &next) {
        request.headers.retain(|(name, _)| !LOGIN_HEADERS.contains(&name.to_lowercase().as_str()));
    }
    request.headers.retain(|(name, _)| !name.eq_ignore_ascii_case("host") || next.host() == first.host());
    (request.url, request.verbatim_path) = (next, None);
    Ok(true)
}

/// A login goes to the host that it was meant for, on any port, and to that host's subdomains.
fn keeps_login(first: &Url, next: &Url) -> bool {
    let is_below =
        |(first, next): (&str, &str)| next.strip_suffix(first).is_some_and(|sub| sub.ends_with('.'));
    first.host() == next.host() || first.domain().zip(next.domain()).is_some_and(is_below)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_stays_within_its_host_and_subdomains() {
        let keeps = |next: &str| keeps_login(&"https://corp.test/a".parse().unwrap(), &next.parse().unwrap());
        assert!(keeps("https://corp.test:8443/b") && keeps("https://eu.corp.test"));
        assert!(!keeps("https://notcorp.test") && !keeps("https://corp.test.other.test"));
    }
}
