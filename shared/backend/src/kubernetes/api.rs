//! The Secrets and Leases of one namespace.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use nigari_http::{Client, Method, Request, Settings, Tls, Url, Verify, shown, under};
use serde_json::{Value, json};

use super::access::{Access, Login};
use crate::service::{self, Answer, with_query};
use crate::{Error, Result};

/// Asks for a list without the objects' contents.
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Secret,
    Lease,
}

pub(super) struct Api {
    access: Access,
    namespace: String,
    session: Option<Session>,
}

/// A connection with what the login gave for it.
struct Session {
    client: Client,
    token: Option<String>,
    expires: Option<Timestamp>,
}

impl Api {
    pub fn new(access: Access, namespace: String) -> Self {
        Self { access, namespace, session: None }
    }

    pub fn place(&self, kind: Kind, name: &str) -> String {
        shown(&under(&self.collection(kind), [name]))
    }

    pub fn list(&mut self, kind: Kind, selector: &str) -> Result<Vec<Value>> {
        let request = Request::get(with_query(self.collection(kind), [("labelSelector", selector)]));
        let list: Value = self.send("list", request.header("accept", METADATA_ONLY), &|| true)?.json()?;
        Ok(list["items"].as_array().cloned().unwrap_or_default())
    }

    pub fn get(&mut self, kind: Kind, name: &str) -> Result<Option<Value>> {
        let answer = self.send("read", Request::get(under(&self.collection(kind), [name])), &|| true)?;
        if is_not_found(&answer) { Ok(None) } else { answer.json().map(Some) }
    }

    /// Fails if the namespace is known not to exist. Many roles may not ask.
    pub fn check_namespace(&mut self) -> Result<()> {
        let url = under(&self.access.server, ["api", "v1", "namespaces", &self.namespace]);
        let answer = self.send("read", Request::get(url), &|| true)?;
        if answer.status() == 404 { Err(answer.refusal()) } else { Ok(()) }
    }

    /// Replaces the version that `object` names, or else creates it. `None` if somebody else came first.
    pub fn put(&mut self, kind: Kind, object: &Value, wanted: &dyn Fn() -> bool) -> Result<Option<Value>> {
        let (metadata, collection) = (&object["metadata"], self.collection(kind));
        let (request, replaces) = match (metadata["name"].as_str(), metadata.get("resourceVersion")) {
            (Some(name), Some(_)) => (Request::new(Method::PUT, under(&collection, [name])), true),
            _ => (Request::new(Method::POST, collection), false),
        };
        let answer = self.send("write", request.json(object), wanted)?;
        if answer.status() == 409 || (replaces && is_not_found(&answer)) {
            Ok(None)
        } else {
            answer.json().map(Some)
        }
    }

    pub fn delete(&mut self, kind: Kind, name: &str) -> Result<()> {
        let request = Request::new(Method::DELETE, under(&self.collection(kind), [name]));
        self.send("delete", request, &|| true)?.success_or_gone()
    }

    fn collection(&self, kind: Kind) -> Url {
        let (group, plural) = match kind {
            Kind::Secret => ("api/v1", "secrets"),
            Kind::Lease => ("apis/coordination.k8s.io/v1", "leases"),
        };
        under(&self.access.server, group.split('/').chain(["namespaces", &self.namespace, plural]))
    }

    fn send(&mut self, verb: &str, request: Request, wanted: &dyn Fn() -> bool) -> Result<Answer> {
        let mut is_reused = self.session.is_some();
        loop {
            let current = |session: &Session| session.expires.is_none_or(|time| time > Timestamp::now());
            let session = self.session.take().filter(current).map_or_else(|| self.log_in(), Ok)?;
            let signed = request.borrowed().headers(self.access.impersonation.clone());
            let signed = match (&session.token, &self.access.login) {
                (Some(token), _) => signed.bearer(token),
                (None, Login::Basic(user, password)) => signed.basic(user, password),
                (None, _) => signed,
            };
            let answer = service::send_while(
                &session.client,
                format!("{verb} {}", shown(&request.url)),
                &signed,
                wanted,
            );
            // A token that was good may have expired or been replaced since.
            if !answer.as_ref().is_ok_and(|answer| answer.status() == 401) {
                self.session = Some(session);
            } else if std::mem::take(&mut is_reused) {
                continue;
            }
            return answer;
        }
    }

    fn log_in(&self) -> Result<Session> {
        let Access { server, tls, proxies, login, .. } = &self.access;
        let (mut tls, mut expires) = (Tls::clone(tls), None);
        let token = match login {
            Login::None | Login::Basic(..) => None,
            Login::Token(token) => Some(token.clone()),
            Login::TokenFile(path) => {
                let text = std::fs::read_to_string(path);
                Some(text.map_err(|error| Error::denied(format!("read the token in {path}"), error))?)
            }
            Login::Plugin(plugin) => {
                let credential = plugin.run(json!({
                    "server": server.as_str().trim_end_matches('/'),
                    "tls-server-name": tls.server_name,
                    "insecure-skip-tls-verify": matches!(tls.verify, Verify::Nothing),
                    "certificate-authority-data": tls.roots.as_ref().map(|pem| BASE64_STANDARD.encode(pem)),
                }))?;
                tls.client =
                    credential.client_certificate_data.zip(credential.client_key_data).or(tls.client);
                expires = credential.expiration_timestamp;
                credential.token
            }
        };
        let client = Client::new(Settings { tls, proxies: proxies.clone(), ..Settings::default() })
            .map_err(|problem| Error::Config(format!("in the backend \"kubernetes\", {problem}")))?;
        Ok(Session { client, token: token.map(|token| token.trim().to_owned()), expires })
    }
}

/// Some other server's 404 says nothing about the object.
fn is_not_found(answer: &Answer) -> bool {
    answer.status() == 404
        && answer.response.json().is_ok_and(|status: Value| status["details"]["name"].is_string())
}
