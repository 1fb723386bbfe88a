//! What a user has said about reaching AWS. Variables and profiles fill in the rest.

use std::collections::BTreeMap;
use std::path::PathBuf;

use aws_credential_types::Credentials;
use nigari_http::Proxies;

use crate::Service;

/// The arguments that name files of credentials, or of profiles, which can run programs.
pub const FILE_ARGUMENTS: &[&str] = &[
    "shared_credentials_file",
    "shared_credentials_files",
    "shared_config_files",
    "assume_role_with_web_identity.web_identity_token_file",
];

/// The variables that do.
pub const FILE_VARIABLES: &[&str] = &[
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CONFIG_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
];

#[derive(Clone, Default)]
pub struct Settings {
    pub region: Option<String>,
    pub sts_region: Option<String>,
    pub keys: Option<Credentials>,
    pub profile: Option<String>,
    pub config_files: Vec<PathBuf>,
    pub credentials_files: Vec<PathBuf>,
    /// Takes the place of all other sources of credentials.
    pub web_identity: Option<WebIdentity>,
    /// Assumed with the credentials that are found.
    pub assume_role: Option<Role>,
    pub allowed_accounts: Vec<String>,
    pub forbidden_accounts: Vec<String>,
    /// URLs; one without a scheme is `https`.
    pub endpoints: BTreeMap<Service, String>,
    pub use_fips: bool,
    pub use_dual_stack: bool,
    pub skip_metadata: Option<bool>,
    pub metadata_endpoint: Option<String>,
    pub metadata_endpoint_mode: Option<String>,
    pub insecure: bool,
    pub ca_bundle: Option<PathBuf>,
    pub proxies: Proxies,
    pub max_retries: Option<u32>,
    /// What relative paths in variables and profiles start from.
    pub dir: PathBuf,
    /// Variables that take precedence over the process's environment.
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Default)]
pub struct Role {
    pub arn: String,
    pub session_name: Option<String>,
    pub seconds: Option<i32>,
    pub external_id: Option<String>,
    pub policy: Option<String>,
    pub policy_arns: Vec<String>,
    pub tags: Vec<(String, String)>,
    pub transitive_tag_keys: Vec<String>,
}

#[derive(Clone)]
pub struct WebIdentity {
    pub role: Role,
    pub token: Token,
}

#[derive(Clone)]
pub enum Token {
    Given(String),
    /// Read at each renewal, since it is rotated.
    File(PathBuf),
}

pub(crate) fn process_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|text| !text.is_empty())
}

impl Settings {
    pub(crate) fn passed_variable(&self, name: &str) -> Option<String> {
        self.env.get(name).filter(|text| !text.is_empty()).cloned()
    }

    /// The first of these variables that is set.
    pub(crate) fn variable(&self, names: &[&str]) -> Option<String> {
        let passed = names.iter().find_map(|name| self.passed_variable(name));
        passed.or_else(|| names.iter().find_map(|name| process_variable(name)))
    }

    /// The path with `~/` expanded.
    pub(crate) fn path(&self, text: &str) -> PathBuf {
        let in_home = text.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        in_home.unwrap_or_else(|| self.dir.join(text))
    }
}
