//! Reads [`Settings`] from the arguments that the `s3` backend and the `aws_kms` key provider share.

use std::collections::BTreeMap;
use std::path::Path;

use aws_credential_types::Credentials;
use nigari_http::Proxies;
use nigari_value::Value;

use crate::error::Result;
use crate::{Error, Role, Service, Settings, Token, WebIdentity};

/// Pairs of arguments of which at most one may be given.
const EXCLUSIVE: &[(&str, &str)] = &[
    ("endpoint", "endpoints.s3"),
    ("dynamodb_endpoint", "endpoints.dynamodb"),
    ("sts_endpoint", "endpoints.sts"),
    ("shared_credentials_file", "shared_credentials_files"),
    ("allowed_account_ids", "forbidden_account_ids"),
    ("role_arn", "assume_role"),
    ("session_name", "assume_role"),
    ("external_id", "assume_role"),
    ("assume_role_duration_seconds", "assume_role"),
    ("assume_role_policy", "assume_role"),
    ("assume_role_policy_arns", "assume_role"),
    ("assume_role_tags", "assume_role"),
    ("assume_role_transitive_tag_keys", "assume_role"),
    (
        "assume_role_with_web_identity.web_identity_token",
        "assume_role_with_web_identity.web_identity_token_file",
    ),
];

/// Names may be dotted, and an empty string counts as not given.
struct Arguments<'a>(&'a Value);

impl Arguments<'_> {
    fn get(&self, name: &str) -> Option<&Value> {
        name.split('.').try_fold(self.0, Value::get_attr).filter(|value| !value.is_null())
    }

    fn text(&self, name: &str) -> Option<String> {
        self.get(name)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.get(name)?.as_bool()
    }

    fn texts(&self, name: &str) -> Vec<String> {
        self.get(name)
            .into_iter()
            .flat_map(Value::values)
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect()
    }

    fn count<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>> {
        let count = self.get(name).and_then(Value::as_number).map(|number| number.to_string().parse());
        count.transpose().map_err(|_| Error::Config(format!("{name:?} must be a whole number, 0 or more")))
    }

    fn seconds(&self, name: &str) -> Result<Option<i32>> {
        let Some(text) = self.text(name) else { return self.count(&format!("{name}_seconds")) };
        let seconds = text.parse().ok().and_then(|span: jiff::SignedDuration| span.as_secs().try_into().ok());
        seconds
            .map(Some)
            .ok_or_else(|| Error::Config(format!("{name:?} must be a duration such as \"1h30m\"")))
    }

    /// `full_name` gives the argument for each of a role's settings.
    fn role(&self, full_name: &dyn Fn(&str) -> String, fallback_arn: Option<String>) -> Result<Role> {
        let text = |name| self.text(&full_name(name));
        let tags = self.get(&full_name("tags")).and_then(Value::as_entries).unwrap_or_default();
        let missing = || Error::Config(format!("the argument {:?} is required", full_name("role_arn")));
        Ok(Role {
            arn: text("role_arn").or(fallback_arn).ok_or_else(missing)?,
            session_name: text("session_name"),
            seconds: self.seconds(&full_name("duration"))?.filter(|seconds| *seconds != 0),
            external_id: text("external_id"),
            policy: text("policy").map(|policy| policy.trim().to_owned()),
            policy_arns: self.texts(&full_name("policy_arns")),
            tags: tags
                .iter()
                .filter_map(|(key, value)| Some((key.to_string(), value.as_str()?.to_owned())))
                .collect(),
            transitive_tag_keys: self.texts(&full_name("transitive_tag_keys")),
        })
    }

    fn assume_role(&self) -> Result<Option<Role>> {
        let deprecated = |name: &str| match name {
            "role_arn" | "session_name" | "external_id" => name.to_owned(),
            _ => format!("assume_role_{name}"),
        };
        match (self.get("assume_role"), self.text("role_arn")) {
            (Some(_), _) => self.role(&|name| format!("assume_role.{name}"), None).map(Some),
            (None, Some(_)) => self.role(&deprecated, None).map(Some),
            (None, None) => Ok(None),
        }
    }

    fn web_identity(&self, base: &Settings) -> Result<Option<WebIdentity>> {
        const BLOCK: &str = "assume_role_with_web_identity";
        if self.get(BLOCK).is_none() {
            return Ok(None);
        }
        let full_name = |name: &str| format!("{BLOCK}.{name}");
        let mut role = self.role(&full_name, base.variable(&["AWS_ROLE_ARN"]))?;
        role.session_name = role.session_name.or_else(|| base.variable(&["AWS_ROLE_SESSION_NAME"]));
        let given = self
            .text(&full_name("web_identity_token"))
            .or_else(|| base.variable(&["AWS_WEB_IDENTITY_TOKEN"]));
        let file = self.text(&full_name("web_identity_token_file"));
        let file = file.or_else(|| base.variable(&["AWS_WEB_IDENTITY_TOKEN_FILE"]));
        let token = given.map(Token::Given).or(file.map(|file| Token::File(base.path(&file))));
        let missing = || {
            Error::Config(format!("{BLOCK:?} needs \"web_identity_token\" or \"web_identity_token_file\""))
        };
        Ok(Some(WebIdentity { role, token: token.ok_or_else(missing)? }))
    }

    fn keys(&self) -> Result<Option<Credentials>> {
        match (self.text("access_key"), self.text("secret_key"), self.text("token")) {
            (Some(id), Some(secret), token) => {
                Ok(Some(Credentials::new(id, secret, token, None, "arguments")))
            }
            (None, None, _) => Ok(None),
            _ => Err(Error::Config("\"access_key\" and \"secret_key\" go together".to_owned())),
        }
    }
}

impl Settings {
    /// `arguments` is an object whose attributes have the right types. Absent ones count as null.
    pub fn from_arguments(arguments: &Value, dir: &Path, env: &BTreeMap<String, String>) -> Result<Self> {
        let given = Arguments(arguments);
        let conflict = EXCLUSIVE.iter().find(|(one, other)| given.get(one).and(given.get(other)).is_some());
        if let Some((one, other)) = conflict {
            return Err(Error::Config(format!("{one:?} and {other:?} cannot both be set")));
        }
        // Adaptive retries slow down a stream of calls, and nigari makes one at a time.
        if given.text("retry_mode").is_some_and(|mode| mode != "standard" && mode != "adaptive") {
            return Err(Error::Config("\"retry_mode\" must be \"standard\" or \"adaptive\"".to_owned()));
        }
        let base = Self { dir: dir.to_owned(), env: env.clone(), ..Self::default() };
        let paths = |names: Vec<String>| names.iter().map(|name| base.path(name)).collect();
        let endpoints = [
            (Service::S3, "endpoint"),
            (Service::DynamoDb, "dynamodb_endpoint"),
            (Service::Sts, "sts_endpoint"),
        ];
        let endpoints = endpoints.into_iter().filter_map(|(service, deprecated)| {
            Some((service, given.text(&format!("endpoints.{service}")).or_else(|| given.text(deprecated))?))
        });
        let proxies = Proxies::from_variables(&|name| base.variable(&[name, &name.to_lowercase()]));
        // Here an empty string is given: it turns the variable off.
        let proxy = |name, variable: Option<String>| given.get(name).map_or(variable, |_| given.text(name));
        Ok(Self {
            region: given.text("region"),
            sts_region: given.text("sts_region"),
            keys: given.keys()?,
            profile: given.text("profile"),
            config_files: paths(given.texts("shared_config_files")),
            credentials_files: paths(
                given
                    .text("shared_credentials_file")
                    .map_or_else(|| given.texts("shared_credentials_files"), |one| vec![one]),
            ),
            web_identity: given.web_identity(&base)?,
            assume_role: given.assume_role()?,
            allowed_accounts: given.texts("allowed_account_ids"),
            forbidden_accounts: given.texts("forbidden_account_ids"),
            endpoints: endpoints.collect(),
            use_fips: given.flag("use_fips_endpoint").unwrap_or_default(),
            use_dual_stack: given.flag("use_dualstack_endpoint").unwrap_or_default(),
            skip_metadata: given.flag("skip_metadata_api_check"),
            metadata_endpoint: given.text("ec2_metadata_service_endpoint"),
            metadata_endpoint_mode: given.text("ec2_metadata_service_endpoint_mode"),
            insecure: given.flag("insecure").unwrap_or_default(),
            ca_bundle: given.text("custom_ca_bundle").map(|name| base.path(&name)),
            proxies: Proxies {
                http: proxy("http_proxy", proxies.http),
                https: proxy("https_proxy", proxies.https),
                bypass: given.text("no_proxy").unwrap_or(proxies.bypass),
            },
            max_retries: given.count("max_retries")?,
            ..base
        })
    }
}
