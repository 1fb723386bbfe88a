//! The role of the container or the instance that nigari runs in.

use std::time::Duration;

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_credential_types::Credentials;
use nigari_http::{Client, Request, Url, under};

use crate::Error;
use crate::credentials::{Search, ask};
use crate::error::Result;
use crate::settings::process_variable;
use crate::transport::Transport;

/// The instance's role is the last resort, so its failure means that nothing else was found either.
const LAST_ORIGIN: &str = "arguments, variables, a profile or the instance's role";

impl Search<'_> {
    pub async fn machine(&self) -> Result<Credentials> {
        let variables = ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
        if variables.iter().any(|name| process_variable(name).is_some()) {
            self.container().await
        } else {
            self.instance().await
        }
    }

    pub async fn container(&self) -> Result<Credentials> {
        let transport = Transport::direct(Duration::from_secs(5))?;
        let provider = EcsCredentialsProvider::builder().configure(&self.config(&transport)).build();
        ask(provider, "the container's role", &transport).await
    }

    pub async fn instance(&self) -> Result<Credentials> {
        let Self { settings, profiles, .. } = *self;
        if settings.skip_metadata.unwrap_or_else(|| profiles.is_on(settings, "ec2_metadata_disabled")) {
            let cause = "none are set, and the instance's metadata is turned off".to_owned();
            return Err(Error::Credentials { origin: LAST_ORIGIN.to_owned(), cause, is_transient: false });
        }
        let (endpoint, transport) = (self.metadata_endpoint()?, Transport::direct(Duration::from_secs(2))?);
        let config = self.config(&transport);
        let client =
            imds::Client::builder().configure(&config).endpoint(&endpoint).map_err(|_| bad_endpoint())?;
        let provider = ImdsCredentialsProvider::builder().configure(&config).imds_client(client.build());
        ask(provider.build(), LAST_ORIGIN, &transport).await.or_else(|error| {
            let is_allowed = !profiles.is_on(settings, "ec2_metadata_v1_disabled");
            is_allowed.then(|| without_token(&transport.client, &endpoint)).flatten().ok_or(error)
        })
    }

    fn metadata_endpoint(&self) -> Result<Url> {
        let Self { settings, profiles, .. } = *self;
        let endpoint = (settings.metadata_endpoint.clone())
            .or_else(|| profiles.setting(settings, "ec2_metadata_service_endpoint"))
            .or_else(|| settings.variable(&["AWS_METADATA_URL"]));
        let mode = (settings.metadata_endpoint_mode.clone())
            .or_else(|| profiles.setting(settings, "ec2_metadata_service_endpoint_mode"));
        let usual = match mode.map(|mode| mode.to_lowercase()).as_deref() {
            None | Some("ipv4") => "http://169.254.169.254",
            Some("ipv6") => "http://[fd00:ec2::254]",
            Some(_) => {
                return Err(Error::Config("the metadata endpoint's mode must be IPv4 or IPv6".to_owned()));
            }
        };
        let url = Url::parse(endpoint.as_deref().unwrap_or(usual));
        url.and_then(|url| url.join("/")).map_err(|_| bad_endpoint())
    }
}

fn bad_endpoint() -> Error {
    Error::Config("the metadata endpoint is not a URL".to_owned())
}

/// IMDSv1, which AWS's crate lacks. The token of IMDSv2 does not reach a container unless the instance is set up
/// for that.
fn without_token(client: &Client, endpoint: &Url) -> Option<Credentials> {
    let get = |role: &str| {
        let url = under(endpoint, ["latest", "meta-data", "iam", "security-credentials", role]);
        client.send(&Request::get(url)).ok().filter(|response| response.status.is_success())
    };
    let roles = String::from_utf8(get("")?.body).ok()?;
    let answer: serde_json::Value = get(roles.lines().next()?)?.json().ok()?;
    let text = |name: &str| answer.get(name)?.as_str();
    let expiry = text("Expiration")?.parse::<jiff::Timestamp>().ok()?.try_into().ok();
    let token = text("Token").map(str::to_owned);
    Some(Credentials::new(text("AccessKeyId")?, text("SecretAccessKey")?, token, expiry, "IMDSv1"))
}
