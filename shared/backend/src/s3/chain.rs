//! The standard AWS credential chain: keys, profiles with SSO and processes, web identity, container, instance.

use std::path::PathBuf;

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::client::EndpointMode;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};

use crate::arguments::Arguments;
use crate::{Error, Result};

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Chain {
    keys: Option<Credentials>,
    region: String,
    profile: Option<String>,
    config_files: Vec<PathBuf>,
    credentials_files: Vec<PathBuf>,
    instance_metadata: Option<InstanceMetadata>,
}

struct InstanceMetadata {
    endpoint: Option<String>,
    mode: Option<String>,
}

impl Chain {
    pub fn new(arguments: &Arguments, region: &str) -> Result<Self> {
        let keys = |names: [&str; 3], look_up: &dyn Fn(&str) -> Option<String>| {
            let [id, secret, token] = names.map(look_up);
            Some(Credentials::new(id?, secret?, token, None, "backend"))
        };
        const VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
        let given = keys(["access_key", "secret_key", "token"], &|name| arguments.text(name, &[]));
        if given.is_none()
            && arguments.text("access_key", &[]).or(arguments.text("secret_key", &[])).is_some()
        {
            return Err(arguments.invalid("\"access_key\" and \"secret_key\" go together"));
        }
        // Each set of keys comes whole from one place, and a profile wins over keys from a later place.
        let keys = match given {
            None if arguments.text("profile", &[]).is_none() => keys(VARIABLES, &|name| {
                arguments.passed_env(name)
            })
            .or_else(|| match arguments.passed_env("AWS_PROFILE") {
                Some(_) => None,
                None => keys(VARIABLES, &|name| std::env::var(name).ok().filter(|text| !text.is_empty())),
            }),
            given => given,
        };
        let files = |list: &str, single: Option<String>| -> Vec<PathBuf> {
            let listed = arguments.texts(list);
            let names = if listed.is_empty() { Vec::from_iter(single) } else { listed };
            names.iter().map(|name| arguments.path(name)).collect()
        };
        let metadata = InstanceMetadata {
            endpoint: arguments.text("ec2_metadata_service_endpoint", &["AWS_EC2_METADATA_SERVICE_ENDPOINT"]),
            mode: arguments
                .text("ec2_metadata_service_endpoint_mode", &["AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"]),
        };
        Ok(Self {
            keys,
            region: region.to_owned(),
            profile: arguments.text("profile", &["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]),
            config_files: files("shared_config_files", arguments.env(&["AWS_CONFIG_FILE"])),
            credentials_files: files(
                "shared_credentials_files",
                arguments.text("shared_credentials_file", &["AWS_SHARED_CREDENTIALS_FILE"]),
            ),
            instance_metadata: (!arguments
                .flag("skip_metadata_api_check", &["AWS_EC2_METADATA_DISABLED"])?)
            .then_some(metadata),
        })
    }

    pub fn resolve(&self) -> Result<Credentials> {
        if let Some(keys) = &self.keys {
            return Ok(keys.clone());
        }
        let search =
            || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.search());
        search().map_err(|error| {
            let causes =
                std::iter::successors(Some(&*error as &dyn std::error::Error), |error| error.source());
            Error::failed(
                "find AWS credentials",
                causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
            )
        })
    }

    async fn search(&self) -> Result<Credentials, Failure> {
        let client = aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring));
        let config = ProviderConfig::without_region()
            .with_region(Some(aws_config::Region::new(self.region.clone())))
            .with_behavior_version(Some(aws_config::BehaviorVersion::latest()))
            .with_http_client(client.build_https());

        let profiles =
            ProfileFileCredentialsProvider::builder().configure(&config).profile_files(self.files());
        if let Some(name) = &self.profile {
            // A profile that does not exist must not fall through to the machine's own role.
            let found = profiles.profile_name(name).build().provide_credentials().await;
            return found.map_err(Failure::from);
        }
        let mut chain = CredentialsProviderChain::first_try("profile", profiles.build())
            .or_else(
                "web identity",
                WebIdentityTokenCredentialsProvider::builder().configure(&config).build(),
            )
            .or_else("container", EcsCredentialsProvider::builder().configure(&config).build());
        if let Some(metadata) = &self.instance_metadata {
            let mut client = aws_config::imds::Client::builder().configure(&config);
            if let Some(endpoint) = &metadata.endpoint {
                client = client.endpoint(endpoint)?;
            }
            if let Some(mode) = &metadata.mode {
                client = client.endpoint_mode(mode.parse::<EndpointMode>()?);
            }
            let provider = ImdsCredentialsProvider::builder().configure(&config).imds_client(client.build());
            chain = chain.or_else("instance", provider.build());
        }
        Ok(chain.provide_credentials().await?)
    }

    fn files(&self) -> EnvConfigFiles {
        let mut files = EnvConfigFiles::builder()
            .include_default_config_file(self.config_files.is_empty())
            .include_default_credentials_file(self.credentials_files.is_empty());
        let lists = [
            (EnvConfigFileKind::Config, &self.config_files),
            (EnvConfigFileKind::Credentials, &self.credentials_files),
        ];
        for (kind, paths) in lists {
            for path in paths {
                // As with the default files, one that is missing is empty.
                let found = path.exists();
                files = if found { files.with_file(kind, path) } else { files.with_contents(kind, "") };
            }
        }
        files.build()
    }
}
