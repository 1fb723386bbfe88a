//! Which source of credentials is asked. The sources are AWS's, and the order is that of its SDK for Go, which
//! OpenTofu uses. The one for Rust would prefer a default profile to a web identity, and SSO to a profile's keys.

use aws_config::credential_process::CredentialProcessProvider;
use aws_config::profile::Profile;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::sso::SsoCredentialsProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;

use crate::error::Result;
use crate::profile::Profiles;
use crate::settings::process_variable;
use crate::sts::Sts;
use crate::transport::{Transport, with_causes};
use crate::{Error, Role, Settings, Token, WebIdentity};

/// A set of keys comes whole from one place.
fn keys(variable: &dyn Fn(&str) -> Option<String>) -> Option<Credentials> {
    let id = variable("AWS_ACCESS_KEY_ID").or_else(|| variable("AWS_ACCESS_KEY"))?;
    let secret = variable("AWS_SECRET_ACCESS_KEY").or_else(|| variable("AWS_SECRET_KEY"))?;
    Some(Credentials::new(id, secret, variable("AWS_SESSION_TOKEN"), None, "keys"))
}

fn text(profile: &Profile, key: &str) -> Option<String> {
    profile.get(key).filter(|text| !text.is_empty()).map(str::to_owned)
}

fn profile_keys(profile: &Profile) -> Option<Credentials> {
    keys(&|name| text(profile, &name.to_lowercase()))
}

fn invalid(profile: &Profile, problem: &str) -> Error {
    Error::Config(format!("the AWS profile {:?} {problem}", profile.name()))
}

fn profile_role(profile: &Profile) -> Result<Option<Role>> {
    let Some(arn) = text(profile, "role_arn") else { return Ok(None) };
    if text(profile, "mfa_serial").is_some() {
        return Err(invalid(
            profile,
            "has \"mfa_serial\", and neither nigari nor OpenTofu can ask for a code",
        ));
    }
    let seconds = text(profile, "duration_seconds").and_then(|seconds| seconds.parse().ok());
    let (session_name, external_id) = (text(profile, "role_session_name"), text(profile, "external_id"));
    Ok(Some(Role { arn, session_name, external_id, seconds, ..Role::default() }))
}

impl Settings {
    pub(crate) fn passed_keys(&self) -> Option<Credentials> {
        keys(&|name| self.passed_variable(name))
    }
}

pub(crate) struct Search<'a> {
    pub settings: &'a Settings,
    pub profiles: &'a Profiles,
    pub region: &'a str,
    pub sts: Sts,
}

impl Search<'_> {
    pub async fn run(&self) -> Result<Credentials> {
        let Settings { assume_role, allowed_accounts: allowed, forbidden_accounts: forbidden, .. } =
            self.settings;
        let mut credentials = self.first().await?;
        if let Some(role) = assume_role {
            credentials = self.sts.assume_role(credentials, role).await?;
        }
        if !allowed.is_empty() || !forbidden.is_empty() {
            let account = self.sts.account(credentials.clone()).await?;
            if forbidden.contains(&account) || !(allowed.is_empty() || allowed.contains(&account)) {
                return Err(Error::Config(format!(
                    "the credentials belong to the AWS account {account}, which \"allowed_account_ids\" or \
                     \"forbidden_account_ids\" rules out"
                )));
            }
        }
        Ok(credentials)
    }

    /// What a client passed comes before anything of the process's own.
    async fn first(&self) -> Result<Credentials> {
        let settings = self.settings;
        if let Some(keys) = &settings.keys {
            return Ok(keys.clone());
        }
        if let Some(identity) = &settings.web_identity {
            return self.sts.assume_web_identity(identity).await;
        }
        if let Some(keys) = settings.passed_keys().filter(|_| settings.profile.is_none()) {
            return Ok(keys);
        }
        if settings.profile.is_none() && !settings.passes_profile() {
            if let Some(keys) = keys(&process_variable) {
                return Ok(keys);
            }
            if let Some(file) = settings.variable(&["AWS_WEB_IDENTITY_TOKEN_FILE"]) {
                let missing = || {
                    Error::Config("AWS_WEB_IDENTITY_TOKEN_FILE is set, and AWS_ROLE_ARN is not".to_owned())
                };
                let arn = settings.variable(&["AWS_ROLE_ARN"]).ok_or_else(missing)?;
                let role = Role {
                    arn,
                    session_name: settings.variable(&["AWS_ROLE_SESSION_NAME"]),
                    ..Role::default()
                };
                return self.web_identity(role, &file).await;
            }
        }
        match self.profiles.selected() {
            Some(profile) => self.profile_chain(profile).await,
            None => self.machine().await,
        }
    }

    /// Follows `source_profile` to a profile with credentials of its own, and assumes each role on the way back.
    async fn profile_chain(&self, selected: &Profile) -> Result<Credentials> {
        let (mut profile, mut roles, mut seen) = (selected, Vec::new(), Vec::new());
        let mut credentials = loop {
            if let Some(keys) = profile_keys(profile).filter(|_| !seen.is_empty()) {
                break keys;
            }
            if seen.last() == Some(&profile.name()) {
                break self.profile_source(profile).await?;
            }
            if seen.contains(&profile.name()) {
                return Err(invalid(profile, "is its own source, by way of others"));
            }
            seen.push(profile.name());
            match (
                profile_role(profile)?,
                text(profile, "source_profile"),
                text(profile, "web_identity_token_file"),
            ) {
                (Some(role), Some(source), _) => {
                    roles.push(role);
                    profile = self.profiles.get(&source)?;
                }
                (Some(role), None, Some(file)) => break self.web_identity(role, &file).await?,
                (role, None, None) => {
                    roles.extend(role);
                    break self.profile_source(profile).await?;
                }
                (None, ..) => return Err(invalid(profile, "names a source for a role, and no \"role_arn\"")),
            }
        };
        for role in roles.iter().rev() {
            credentials = self.sts.assume_role(credentials, role).await?;
        }
        Ok(credentials)
    }

    async fn profile_source(&self, profile: &Profile) -> Result<Credentials> {
        if let Some(keys) = profile_keys(profile) {
            return Ok(keys);
        }
        let (transport, origin) = (&self.sts.transport, format!("the profile {:?}", profile.name()));
        match text(profile, "credential_source").as_deref() {
            Some("Environment") => {
                let found = self.settings.passed_keys().or_else(|| keys(&process_variable));
                return found
                    .ok_or_else(|| invalid(profile, "takes its keys from variables that are not set"));
            }
            Some("EcsContainer") => return self.container().await,
            Some("Ec2InstanceMetadata") => return self.instance().await,
            Some(_) => return Err(invalid(profile, "has an unknown \"credential_source\"")),
            None => {}
        }
        if ["sso_session", "sso_start_url"].iter().any(|key| text(profile, key).is_some()) {
            ask(self.sso(profile)?, &format!("{origin} (has \"aws sso login\" been run?)"), transport).await
        } else if text(profile, "login_session").is_some() {
            // The CLI that made the session also renews it.
            let name =
                shlex::try_quote(profile.name()).map_err(|_| invalid(profile, "has an invalid name"))?;
            let command = format!("aws configure export-credentials --format process --profile={name}");
            ask(CredentialProcessProvider::new(command), &origin, transport).await
        } else if let Some(command) = text(profile, "credential_process") {
            ask(CredentialProcessProvider::new(command), &origin, transport).await
        } else {
            self.machine().await
        }
    }

    fn sso(&self, profile: &Profile) -> Result<SsoCredentialsProvider> {
        let session = text(profile, "sso_session");
        let setting = |key| {
            let shared = session.as_ref().and_then(|session| self.profiles.sso_session(session, key));
            let found = shared.map(str::to_owned).or_else(|| text(profile, key));
            found.ok_or_else(|| invalid(profile, &format!("lacks {key:?}")))
        };
        let mut provider = SsoCredentialsProvider::builder()
            .configure(&self.config(&self.sts.transport))
            .start_url(setting("sso_start_url")?)
            .region(Region::new(setting("sso_region")?))
            .account_id(setting("sso_account_id")?)
            .role_name(setting("sso_role_name")?);
        provider.set_session_name(session);
        Ok(provider.build())
    }

    async fn web_identity(&self, role: Role, file: &str) -> Result<Credentials> {
        self.sts
            .assume_web_identity(&WebIdentity { role, token: Token::File(self.settings.path(file)) })
            .await
    }

    /// The transport does the retrying.
    pub fn config(&self, transport: &Transport) -> ProviderConfig {
        ProviderConfig::without_region()
            .with_region(Some(Region::new(self.region.to_owned())))
            .with_behavior_version(Some(BehaviorVersion::latest()))
            .with_retry_config(RetryConfig::disabled())
            .with_http_client(transport.clone())
    }
}

pub(crate) async fn ask(
    provider: impl ProvideCredentials,
    origin: &str,
    transport: &Transport,
) -> Result<Credentials> {
    provider.provide_credentials().await.map_err(|error| Error::Credentials {
        origin: origin.to_owned(),
        cause: with_causes(&error),
        is_transient: transport.is_in_outage(),
    })
}
