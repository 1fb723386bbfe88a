//! The three calls to STS.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sdk_sts::config::retry::RetryConfig;
use aws_sdk_sts::config::{BehaviorVersion, Region, SharedCredentialsProvider};
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_sts::types::{self, PolicyDescriptorType, Tag};
use aws_sdk_sts::{Client, Config};
use nigari_http::Url;

use crate::error::Result;
use crate::profile::read_text;
use crate::transport::{Transport, with_causes};
use crate::{Error, Role, Token, WebIdentity};

pub(crate) struct Sts {
    pub transport: Transport,
    pub region: String,
    /// An error only matters once STS is called. With another vendor's S3, the region may be any text.
    pub url: Result<Url, String>,
}

impl Role {
    fn session(&self) -> &str {
        self.session_name.as_deref().unwrap_or("nigari")
    }

    fn policies(&self) -> Option<Vec<PolicyDescriptorType>> {
        non_empty(self.policy_arns.iter().map(|arn| PolicyDescriptorType::builder().arn(arn).build()))
    }

    fn origin(&self) -> String {
        format!("the role {}", self.arn)
    }

    fn issued(&self, issued: Option<types::Credentials>) -> Result<Credentials> {
        let cause = "the answer of STS holds none".to_owned();
        let issued =
            issued.ok_or(Error::Credentials { origin: self.origin(), cause, is_transient: false })?;
        let expiry = SystemTime::try_from(issued.expiration).ok();
        Ok(Credentials::new(
            issued.access_key_id,
            issued.secret_access_key,
            Some(issued.session_token),
            expiry,
            "STS",
        ))
    }
}

fn non_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

impl Sts {
    fn client(&self, credentials: Option<Credentials>) -> Result<Client> {
        let url = self.url.clone().map_err(Error::Config)?;
        let mut config = Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(self.region.clone()))
            .endpoint_url(url.as_str().trim_end_matches('/'))
            .http_client(self.transport.clone())
            .retry_config(RetryConfig::disabled());
        config.set_credentials_provider(credentials.map(SharedCredentialsProvider::new));
        Ok(Client::from_conf(config.build()))
    }

    fn failure<E>(&self, origin: String, error: &SdkError<E>) -> Error
    where
        E: std::error::Error + ProvideErrorMetadata + 'static,
    {
        let cause = match (error.code(), error.raw_response().map(|response| response.status())) {
            (Some(code), _) => format!("STS answered {code}: {}", error.message().unwrap_or_default()),
            (None, Some(status)) if !status.is_success() => format!("STS answered with the status {status}"),
            _ => with_causes(error),
        };
        Error::Credentials { origin, cause, is_transient: self.transport.is_in_outage() }
    }

    pub async fn assume_role(&self, credentials: Credentials, role: &Role) -> Result<Credentials> {
        let tags = role.tags.iter().flat_map(|(key, value)| Tag::builder().key(key).value(value).build());
        let call = (self.client(Some(credentials))?.assume_role())
            .role_arn(&role.arn)
            .role_session_name(role.session())
            .set_duration_seconds(role.seconds)
            .set_external_id(role.external_id.clone())
            .set_policy(role.policy.clone())
            .set_policy_arns(role.policies())
            .set_tags(non_empty(tags))
            .set_transitive_tag_keys(non_empty(role.transitive_tag_keys.clone()));
        role.issued(call.send().await.map_err(|error| self.failure(role.origin(), &error))?.credentials)
    }

    pub async fn assume_web_identity(
        &self,
        WebIdentity { role, token }: &WebIdentity,
    ) -> Result<Credentials> {
        let token = match token {
            Token::Given(token) => token.clone(),
            Token::File(path) => read_text(path).map_err(|error| Error::Credentials {
                origin: role.origin(),
                cause: format!("{} cannot be read: {error}", path.display()),
                is_transient: false,
            })?,
        };
        let call = (self.client(None)?.assume_role_with_web_identity())
            .web_identity_token(token.trim())
            .role_arn(&role.arn)
            .role_session_name(role.session())
            .set_duration_seconds(role.seconds)
            .set_policy(role.policy.clone())
            .set_policy_arns(role.policies());
        role.issued(call.send().await.map_err(|error| self.failure(role.origin(), &error))?.credentials)
    }

    pub async fn account(&self, credentials: Credentials) -> Result<String> {
        let identity = self.client(Some(credentials))?.get_caller_identity().send().await;
        let identity =
            identity.map_err(|error| self.failure("an account that could be checked".to_owned(), &error))?;
        Ok(identity.account.unwrap_or_default())
    }
}
