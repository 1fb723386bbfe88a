//! Sends a request: through its proxy, along redirects, and again while it may yet succeed.

use std::io::{self, Read};
use std::time::Duration;

use http::Method;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::{Agent, AsSendBody, BodyReader, Proxy, SendBody};

use crate::connector::{TlsConnector, connector};
use crate::message::server;
use crate::redirect::{self, MAX_REDIRECTS};
use crate::retry::asked_pause;
use crate::{Error, Proxies, Request, Response, Retries, Tls, is_transient, shown};

pub(crate) const MAX_BODY: u64 = 4 << 30;
const CONNECT_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Settings {
    pub tls: Tls,
    pub proxies: Proxies,
    pub retries: Retries,
    /// How long a server may be silent in the middle of an exchange.
    pub silence: Duration,
    /// Off for requests whose signature or headers are meant for one address only.
    pub follow_redirects: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tls: Tls::default(),
            proxies: Proxies::default(),
            retries: Retries::default(),
            silence: Duration::from_secs(120),
            follow_redirects: true,
        }
    }
}

/// Clones share their connections. Making one touches neither disk nor network.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    proxies: Proxies,
    retries: Retries,
    follow_redirects: bool,
}

enum Attempt<T> {
    Done(T),
    /// With the pause that the server asked for.
    Again(Option<Duration>),
}

impl Client {
    /// Fails if a certificate or key of the settings is malformed.
    pub fn new(settings: Settings) -> Result<Self, Error> {
        let tls = TlsConnector::new(settings.tls.clone());
        tls.config()?;
        Ok(Self::with_connector(settings, tls))
    }

    /// A client with the system's certificates and the environment's proxies.
    pub fn standard(retries: Retries, silence: Duration) -> Self {
        Self::with_connector(
            Settings { retries, silence, ..Settings::default() },
            TlsConnector::new(Tls::default()),
        )
    }

    fn with_connector(settings: Settings, tls: TlsConnector) -> Self {
        let Settings { proxies, retries, silence, follow_redirects, .. } = settings;
        let config = Agent::config_builder()
            .user_agent(user_agent())
            .http_status_as_error(false)
            .allow_non_standard_methods(true)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_LIMIT.min(silence)))
            .timeout_per_read(Some(silence))
            .timeout_per_write(Some(silence));
        let agent = Agent::with_parts(config.build(), connector(tls), DefaultResolver::default());
        Self { agent, proxies, retries, follow_redirects }
    }

    /// The whole answer, whatever its status.
    pub fn send(&self, request: &Request) -> Result<Response, Error> {
        self.send_while(request, &|| true)
    }

    /// Leaves the request incomplete unless it is still `wanted` when only its end remains.
    pub fn send_while(&self, request: &Request, wanted: &dyn Fn() -> bool) -> Result<Response, Error> {
        self.fetch(&mut || Ok(request.borrowed()), wanted, &|_| false)
    }

    /// For a request that is signed anew for each try, and a service that has its own way to ask for one.
    pub fn send_with<'a>(
        &self,
        make: &mut dyn FnMut() -> Result<Request<'a>, Error>,
        is_throttled: &dyn Fn(&Response) -> bool,
    ) -> Result<Response, Error> {
        self.fetch(make, &|| true, is_throttled)
    }

    /// Lets `consume` read the answer as it arrives. Its error counts as the network's, and it is called again.
    pub fn stream<T>(
        &self,
        request: &Request,
        mut consume: impl FnMut(Response<&mut dyn Read>) -> io::Result<T>,
    ) -> Result<T, Error> {
        self.retrying(|is_last| {
            let (head, mut body) = self.open(request.borrowed(), &|| true)?.with_body(());
            if is_transient(head.status) && !is_last {
                return Ok(Attempt::Again(asked_pause(&head)));
            }
            let server = server(&head.url);
            let outcome = consume(head.with_body(&mut body as &mut dyn Read).0);
            outcome.map(Attempt::Done).map_err(|error| Error::of_exchange(server, error.into()))
        })
    }

    fn fetch<'a>(
        &self,
        make: &mut dyn FnMut() -> Result<Request<'a>, Error>,
        wanted: &dyn Fn() -> bool,
        is_throttled: &dyn Fn(&Response) -> bool,
    ) -> Result<Response, Error> {
        self.retrying(|is_last| {
            let (mut response, body) = self.open(make()?, wanted)?.with_body(Vec::new());
            match body.take(MAX_BODY + 1).read_to_end(&mut response.body) {
                Err(error) => Err(Error::of_exchange(server(&response.url), error.into())),
                Ok(length) if length as u64 > MAX_BODY => {
                    Err(Error::TooLarge { server: server(&response.url) })
                }
                Ok(_) if !is_last && (is_transient(response.status) || is_throttled(&response)) => {
                    Ok(Attempt::Again(asked_pause(&response)))
                }
                Ok(_) => Ok(Attempt::Done(response)),
            }
        })
    }

    /// `attempt` is told whether it is the last.
    fn retrying<T>(&self, mut attempt: impl FnMut(bool) -> Result<Attempt<T>, Error>) -> Result<T, Error> {
        let mut failures = 0;
        loop {
            let is_last = failures >= self.retries.count;
            let asked = match attempt(is_last) {
                Ok(Attempt::Done(outcome)) => return Ok(outcome),
                Ok(Attempt::Again(asked)) => asked,
                Err(error) if error.is_transient() && !is_last => {
                    tracing::debug!(%error, "trying again");
                    None
                }
                Err(error) => return Err(error),
            };
            std::thread::sleep(asked.unwrap_or_else(|| self.retries.pause(failures)));
            failures += 1;
        }
    }

    fn open(
        &self,
        mut request: Request,
        wanted: &dyn Fn() -> bool,
    ) -> Result<Response<BodyReader<'static>>, Error> {
        let first = request.url.clone();
        for _ in 0..MAX_REDIRECTS {
            let response = self.exchange(&request, wanted)?;
            if !self.follow_redirects || !redirect::follow(&mut request, &response, &first)? {
                return Ok(response);
            }
        }
        Err(Error::Redirect { server: server(&first), problem: "too often" })
    }

    fn exchange(
        &self,
        request: &Request,
        wanted: &dyn Fn() -> bool,
    ) -> Result<Response<BodyReader<'static>>, Error> {
        let proxy = self.proxies.choose(&request.url)?;
        let route = match &proxy {
            Some(proxy) => {
                format!("{} through the proxy {}:{}", server(&request.url), proxy.host(), proxy.port())
            }
            None => server(&request.url),
        };
        let mut head = http::Request::builder().method(&request.method).uri(request.target());
        for (name, value) in &request.headers {
            head = head.header(name, value);
        }
        if let Some(login) = request.url_login() {
            head = head.header("authorization", login);
        }
        let answer = if request.body.is_empty()
            && !matches!(request.method, Method::POST | Method::PUT | Method::PATCH)
        {
            self.run(head.body(()), proxy)
        } else {
            if !head.headers_ref().is_some_and(|headers| headers.contains_key("content-length")) {
                head = head.header("content-length", request.body.len());
            }
            self.run(head.body(SendBody::from_reader(&mut Revocable { rest: &request.body, wanted })), proxy)
        };
        let (parts, body) = answer.map_err(|error| Error::of_exchange(route, error))?.into_parts();
        tracing::debug!("{} {}: {}", request.method, shown(&request.url), parts.status);
        Ok(Response {
            status: parts.status,
            headers: parts.headers,
            url: request.url.clone(),
            body: body.into_reader(),
        })
    }

    fn run(
        &self,
        request: http::Result<http::Request<impl AsSendBody>>,
        proxy: Option<Proxy>,
    ) -> Result<http::Response<ureq::Body>, ureq::Error> {
        self.agent.run(self.agent.configure_request(request?).proxy(proxy).build())
    }
}

/// Access policies and audit logs go by what `TF_APPEND_USER_AGENT` adds.
fn user_agent() -> String {
    let added = std::env::var("TF_APPEND_USER_AGENT").unwrap_or_default();
    let words = [concat!("nigari/", env!("CARGO_PKG_VERSION"))].into_iter().chain(added.split_whitespace());
    let words: Vec<_> = words.collect();
    words.join(" ").replace(|character: char| character != ' ' && !character.is_ascii_graphic(), "?")
}

/// A body that gives its end apart from the rest, and only if it is still wanted.
struct Revocable<'a> {
    rest: &'a [u8],
    wanted: &'a dyn Fn() -> bool,
}

impl Revocable<'_> {
    /// A JSON file's closing brace and line end. Without the brace, even a lenient server cannot take it for whole.
    const END: usize = 2;
}

impl Read for Revocable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = match self.rest.len() {
            left @ 1..=Self::END if (self.wanted)() => left,
            1..=Self::END => return Err(io::Error::other(Error::Withdrawn)),
            left => left.saturating_sub(Self::END),
        };
        self.rest.by_ref().take(most as u64).read(buffer)
    }
}
