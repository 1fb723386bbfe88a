//! The credentials that sign the backend's calls: from the chain or a web identity, then through `assume_role`.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use http::Method;
use url::form_urlencoded;

use super::aws::{Service, refusal};
use super::chain::Chain;
use super::xml;
use crate::arguments::Arguments;
use crate::{Error, Result};
use nigari_http::{Client, Request};

/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(300);

/// The parameters of a call to STS.
type Form = Vec<(String, String)>;

pub(super) struct CredentialSource {
    sts: Service,
    origin: Origin,
    assume_role: Option<Form>,
    allowed_accounts: Vec<String>,
    forbidden_accounts: Vec<String>,
    cached: RefCell<Option<Credentials>>,
}

enum Origin {
    Chain(Box<Chain>),
    WebIdentity { role: Form, token: Token },
}

enum Token {
    Given(String),
    /// Read at each renewal, since it is rotated.
    File(PathBuf),
}

impl CredentialSource {
    pub fn new(arguments: &Arguments, region: &str) -> Result<Self> {
        let assume_role = match (arguments.get("assume_role"), arguments.text("role_arn", &[])) {
            (Some(_), _) => Some(role_form(arguments, &|name| format!("assume_role.{name}"), None)?),
            (None, Some(_)) => Some(role_form(arguments, &legacy_role_argument, None)?),
            (None, None) => None,
        };
        let origin = match arguments.get("assume_role_with_web_identity") {
            Some(_) => web_identity(arguments)?,
            None => Origin::Chain(Box::new(Chain::new(arguments, region)?)),
        };
        let sts_region = arguments.text("sts_region", &[]);
        Ok(Self {
            sts: Service::new(arguments, "sts", "sts_endpoint", sts_region.as_deref().unwrap_or(region))?,
            origin,
            assume_role,
            allowed_accounts: arguments.texts("allowed_account_ids"),
            forbidden_accounts: arguments.texts("forbidden_account_ids"),
            cached: RefCell::default(),
        })
    }

    pub fn get(&self, transport: &Client) -> Result<Credentials> {
        let lasts = |cached: &Credentials| cached.expiry().is_none_or(|end| end > SystemTime::now() + MARGIN);
        if let Some(cached) = self.cached.borrow().clone().filter(lasts) {
            return Ok(cached);
        }
        let mut credentials = match &self.origin {
            Origin::Chain(chain) => chain.resolve()?,
            Origin::WebIdentity { role, token } => {
                let form = [role.as_slice(), &[("WebIdentityToken".to_owned(), token.read()?)]].concat();
                session(&self.call(transport, None, "AssumeRoleWithWebIdentity", &form)?)?
            }
        };
        if let Some(role) = &self.assume_role {
            credentials = session(&self.call(transport, Some(credentials), "AssumeRole", role)?)?;
        }
        self.check_account(transport, &credentials)?;
        self.cached.replace(Some(credentials.clone()));
        Ok(credentials)
    }

    fn check_account(&self, transport: &Client, credentials: &Credentials) -> Result<()> {
        if self.allowed_accounts.is_empty() && self.forbidden_accounts.is_empty() {
            return Ok(());
        }
        let account =
            field(&self.call(transport, Some(credentials.clone()), "GetCallerIdentity", &[])?, "Account")?;
        let allowed = self.allowed_accounts.is_empty() || self.allowed_accounts.contains(&account);
        if allowed && !self.forbidden_accounts.contains(&account) {
            return Ok(());
        }
        Err(Error::Config(format!(
            "the credentials belong to the AWS account {account}, which \"allowed_account_ids\" or \
             \"forbidden_account_ids\" of the backend rules out"
        )))
    }

    fn call(
        &self,
        transport: &Client,
        credentials: Option<Credentials>,
        operation: &str,
        form: &[(String, String)],
    ) -> Result<Vec<u8>> {
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", operation), ("Version", "2011-06-15")])
            .extend_pairs(form)
            .finish();
        let headers = vec![("content-type".to_owned(), "application/x-www-form-urlencoded".to_owned())];
        let request = Request::new(Method::POST, self.sts.url.clone()).headers(headers).body(body.as_bytes());
        let action = format!("call {operation} on STS");
        let response = self.sts.call(transport, credentials, &action, request)?;
        if response.status.is_success() { Ok(response.body) } else { Err(refusal(&action, &response)) }
    }
}

impl Token {
    fn read(&self) -> Result<String> {
        match self {
            Self::Given(token) => Ok(token.clone()),
            Self::File(path) => std::fs::read_to_string(path)
                .map(|token| token.trim().to_owned())
                .map_err(|error| Error::failed(format!("read {}", path.display()), error)),
        }
    }
}

fn field(answer: &[u8], name: &str) -> Result<String> {
    xml::text(answer, name)
        .ok_or_else(|| Error::failed("read the answer of STS", format!("it has no {name}")))
}

fn session(answer: &[u8]) -> Result<Credentials> {
    let end: jiff::Timestamp = field(answer, "Expiration")?
        .parse()
        .map_err(|error| Error::failed("read the answer of STS", error))?;
    let (id, secret) = (field(answer, "AccessKeyId")?, field(answer, "SecretAccessKey")?);
    Ok(Credentials::new(id, secret, Some(field(answer, "SessionToken")?), end.try_into().ok(), "STS"))
}

/// The top-level argument that stood for one of `assume_role`'s.
fn legacy_role_argument(name: &str) -> String {
    match name {
        "role_arn" | "session_name" | "external_id" => name.to_owned(),
        _ => format!("assume_role_{name}"),
    }
}

fn web_identity(arguments: &Arguments) -> Result<Origin> {
    let argument = |name: &str| format!("assume_role_with_web_identity.{name}");
    let token = match arguments.text(&argument("web_identity_token"), &["AWS_WEB_IDENTITY_TOKEN"]) {
        Some(token) => Token::Given(token),
        None => {
            let file =
                arguments.required(&argument("web_identity_token_file"), &["AWS_WEB_IDENTITY_TOKEN_FILE"])?;
            Token::File(arguments.path(&file))
        }
    };
    let role = role_form(arguments, &argument, Some(["AWS_ROLE_ARN", "AWS_ROLE_SESSION_NAME"]))?;
    Ok(Origin::WebIdentity { role, token })
}

/// `argument` gives the full name of each setting; `variables` stand in for the role and the session's name.
fn role_form(
    arguments: &Arguments,
    argument: &dyn Fn(&str) -> String,
    variables: Option<[&str; 2]>,
) -> Result<Form> {
    let (role_variable, session_variable) = variables.map(<(_, _)>::from).unzip();
    let duration = argument("duration");
    let seconds = match arguments.text(&duration, &[]) {
        Some(text) => {
            let parsed: jiff::SignedDuration = (text.parse()).map_err(|_| {
                arguments.invalid(format!("{duration:?} must be a duration such as \"1h30m\""))
            })?;
            Some(parsed.as_secs())
        }
        None => arguments.count(&argument("duration_seconds"), &[])?.map(i64::from),
    };
    let session_name = arguments.text(&argument("session_name"), session_variable.as_slice());
    let single = [
        ("RoleArn", Some(arguments.required(&argument("role_arn"), role_variable.as_slice())?)),
        ("RoleSessionName", Some(session_name.unwrap_or_else(|| "nigari".to_owned()))),
        ("DurationSeconds", seconds.map(|seconds| seconds.to_string())),
        ("ExternalId", arguments.text(&argument("external_id"), &[])),
        ("Policy", arguments.text(&argument("policy"), &[]).map(|policy| policy.trim().to_owned())),
    ];
    let mut form: Form =
        single.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
    for (n, arn) in (1..).zip(arguments.texts(&argument("policy_arns"))) {
        form.push((format!("PolicyArns.member.{n}.arn"), arn));
    }
    for (n, (key, value)) in (1..).zip(arguments.pairs(&argument("tags"))) {
        form.extend([(format!("Tags.member.{n}.Key"), key), (format!("Tags.member.{n}.Value"), value)]);
    }
    for (n, key) in (1..).zip(arguments.texts(&argument("transitive_tag_keys"))) {
        form.push((format!("TransitiveTagKeys.member.{n}"), key));
    }
    Ok(form)
}
