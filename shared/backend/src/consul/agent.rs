//! The connection to a Consul agent, and its keys, transactions and sessions.

use base64::prelude::{BASE64_STANDARD, Engine};
use nigari_http::{Client, Method, Request, Retries, Tls, Url, Verify, under};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;
use crate::arguments::Arguments;
use crate::service::{self, Answer, parse_address, with_query};

#[derive(Clone)]
pub(super) struct Agent {
    client: Client,
    /// With the datacenter, namespace and partition as its query.
    url: Url,
    token: Option<String>,
    /// `USER:PASSWORD`, or a user alone.
    basic: Option<String>,
}

pub(super) struct Entry {
    pub value: Vec<u8>,
    pub index: u64,
    /// The one that has locked it.
    pub session: Option<String>,
}

impl Agent {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let usual_scheme =
            if arguments.env_flag(&["CONSUL_HTTP_SSL"])? == Some(true) { "https" } else { "http" };
        let scheme = arguments.text("scheme", &[]).unwrap_or_else(|| usual_scheme.to_owned());
        let address =
            arguments.text("address", &["CONSUL_HTTP_ADDR"]).unwrap_or_else(|| "127.0.0.1:8500".to_owned());
        // As with OpenTofu, only `https://` in the address overrides the scheme.
        let url = parse_address(address.trim_start_matches("http://"), &scheme).ok_or_else(|| {
            arguments.invalid(format!(
                "the address {address:?} is not one of HTTP or HTTPS; sockets are not supported"
            ))
        })?;
        let scope = [
            ("dc", arguments.text("datacenter", &[])),
            ("ns", arguments.env(&["CONSUL_NAMESPACE"])),
            ("partition", arguments.env(&["CONSUL_PARTITION"])),
        ];
        let token = match (arguments.text("access_token", &[]), arguments.env(&["CONSUL_HTTP_TOKEN_FILE"])) {
            (None, Some(path)) => Some(arguments.read_file(&path)?.trim().to_owned()),
            (given, _) => given.or_else(|| arguments.env(&["CONSUL_HTTP_TOKEN"])),
        };
        Ok(Self {
            client: arguments.http_client(tls(arguments)?, Retries::default())?,
            url: with_query(url, scope.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?)))),
            token,
            basic: arguments.text("http_auth", &["CONSUL_HTTP_AUTH"]),
        })
    }

    pub fn place(&self, key: &str) -> String {
        let scope = self.url.query().map(|query| format!("?{query}")).unwrap_or_default();
        format!("consul://{}/{key}{scope}", &self.url[url::Position::BeforeHost..url::Position::AfterPort])
    }

    pub fn get(&self, key: &str) -> Result<Option<Entry>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Found {
            value: Option<String>,
            modify_index: u64,
            session: Option<String>,
        }
        let Some(answer) = self.find("read", key, &[])? else { return Ok(None) };
        let malformed = answer.malformed("a value is not in Base64");
        let [Found { value, modify_index, session }] = answer.json()?;
        let value = BASE64_STANDARD.decode(value.unwrap_or_default()).map_err(|_| malformed)?;
        Ok(Some(Entry { value, index: modify_index, session: session.filter(|id| !id.is_empty()) }))
    }

    /// The keys that start with `prefix`, each up to the next slash.
    pub fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        self.find("list", prefix, &[("keys", ""), ("separator", "/")])?.map_or(Ok(Vec::new()), Answer::json)
    }

    pub fn set(&self, key: &str, value: &[u8]) -> Result<()> {
        let request = Request::new(Method::PUT, self.key_url(key)).body(value);
        self.send("write", key, request, &|| true)?.success().map(drop)
    }

    pub fn delete(&self, key: &str) -> Result<()> {
        self.send("delete", key, Request::new(Method::DELETE, self.key_url(key)), &|| true)?
            .success()
            .map(drop)
    }

    pub fn delete_folder(&self, folder: &str) -> Result<()> {
        let request = Request::new(Method::DELETE, with_query(self.key_url(folder), [("recurse", "")]));
        self.send("delete", folder, request, &|| true)?.success().map(drop)
    }

    /// Does all operations or, with the status 409, none.
    pub fn transact(
        &self,
        verb: &str,
        key: &str,
        operations: &[Value],
        wanted: &dyn Fn() -> bool,
    ) -> Result<Answer> {
        let body = operations.iter().map(|operation| json!({"KV": operation})).collect();
        self.send(verb, key, Request::new(Method::PUT, under(&self.url, ["v1", "txn"])).json(&body), wanted)
    }

    /// `call` is `create`, or `renew` or `destroy` with an ID.
    pub fn session(&self, key: &str, call: &[&str], body: &Value) -> Result<Answer> {
        let url = under(&self.url, ["v1", "session"].iter().chain(call).copied());
        self.send("keep a session for", key, Request::new(Method::PUT, url).json(body), &|| true)
    }

    fn key_url(&self, key: &str) -> Url {
        under(&self.url, ["v1", "kv"].into_iter().chain(key.split('/')))
    }

    fn find(&self, verb: &str, key: &str, query: &[(&str, &str)]) -> Result<Option<Answer>> {
        let request = Request::get(with_query(self.key_url(key), query.iter().copied()));
        let answer = self.send(verb, key, request, &|| true)?;
        // Without the header, it is some other server's 404.
        Ok(Some(answer).filter(|answer| answer.status() != 404 || answer.header("x-consul-index").is_none()))
    }

    fn send(&self, verb: &str, key: &str, mut request: Request, wanted: &dyn Fn() -> bool) -> Result<Answer> {
        if let Some(token) = &self.token {
            request = request.header("x-consul-token", token);
        }
        if let Some(login) = &self.basic {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            request = request.basic(user, password);
        }
        service::send_while(&self.client, format!("{verb} {}", self.place(key)), &request, wanted)
    }
}

fn tls(arguments: &Arguments) -> Result<Tls> {
    let file =
        |name, variable| arguments.text(name, &[variable]).map(|path| arguments.read_file(&path)).transpose();
    let client = match (file("cert_file", "CONSUL_CLIENT_CERT")?, file("key_file", "CONSUL_CLIENT_KEY")?) {
        (Some(_), None) | (None, Some(_)) => {
            return Err(arguments.invalid("\"cert_file\" and \"key_file\" go together"));
        }
        (certificate, key) => certificate.zip(key),
    };
    let roots = match (file("ca_file", "CONSUL_CACERT")?, arguments.env(&["CONSUL_CAPATH"])) {
        (None, Some(folder)) => Some(read_folder(arguments, &folder)?),
        (roots, _) => roots,
    };
    let verify = Verify::unless(arguments.env_flag(&["CONSUL_HTTP_SSL_VERIFY"])? == Some(false));
    Ok(Tls { verify, roots, client, server_name: arguments.env(&["CONSUL_TLS_SERVER_NAME"]) })
}

fn read_folder(arguments: &Arguments, folder: &str) -> Result<String> {
    let entries = std::fs::read_dir(arguments.path(folder))
        .map_err(|error| arguments.invalid(format!("CONSUL_CAPATH cannot be read: {error}")))?;
    let files = entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
    files.map(|path| Ok(arguments.read_file(&path.to_string_lossy())? + "\n")).collect()
}
