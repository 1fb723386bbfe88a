//! The `s3` backend: an object for each workspace, locked by a lock file, a DynamoDB item, or both.

mod bucket;
mod login;
mod store;
mod table;

use nigari_aws::Refusal;
pub(crate) use nigari_aws::{
    FILE_ARGUMENTS as CREDENTIAL_FILE_ARGUMENTS, FILE_VARIABLES as CREDENTIAL_FILE_VARIABLES,
};
use nigari_value::{Type, Value};

use self::bucket::Bucket;
use self::login::Login;
use self::table::Table;
use crate::arguments::{Arguments, object_type};
use crate::bytes::{Backend, ByteStore};
use crate::{BackendConfig, DEFAULT_WORKSPACE, Error, Result};

pub(crate) const PLACE_VARIABLES: &[(&str, &str)] =
    &[("region", "AWS_REGION"), ("region", "AWS_DEFAULT_REGION")];

pub(crate) fn schema() -> Type {
    let (set, map) = (Type::set(Type::String), Type::map(Type::String));
    let role = "role_arn duration policy session_name";
    let assume_role = object_type(&[
        (Type::String, role),
        (Type::String, "external_id"),
        (set.clone(), "policy_arns transitive_tag_keys"),
        (map.clone(), "tags"),
    ]);
    let web_identity = object_type(&[
        (Type::String, role),
        (Type::String, "web_identity_token web_identity_token_file"),
        (set.clone(), "policy_arns"),
    ]);
    object_type(&[
        (
            Type::String,
            "bucket key workspace_key_prefix region sts_region dynamodb_table acl kms_key_id sse_customer_key
             endpoint dynamodb_endpoint iam_endpoint sts_endpoint access_key secret_key token profile
             shared_credentials_file role_arn session_name external_id assume_role_policy retry_mode
             custom_ca_bundle ec2_metadata_service_endpoint ec2_metadata_service_endpoint_mode
             http_proxy https_proxy no_proxy",
        ),
        (
            Type::Bool,
            "encrypt use_lockfile use_path_style force_path_style use_dualstack_endpoint use_fips_endpoint
             insecure skip_credentials_validation skip_metadata_api_check skip_region_validation
             skip_requesting_account_id skip_s3_checksum",
        ),
        (Type::Number, "max_retries assume_role_duration_seconds"),
        (
            set,
            "shared_credentials_files shared_config_files allowed_account_ids forbidden_account_ids
             assume_role_policy_arns assume_role_transitive_tag_keys",
        ),
        (map, "state_tags lock_tags assume_role_tags"),
        (object_type(&[(Type::String, "s3 iam sts dynamodb")]), "endpoints"),
        (assume_role, "assume_role"),
        (web_identity, "assume_role_with_web_identity"),
    ])
}

pub(crate) struct S3 {
    login: Login,
    bucket: Bucket,
    table: Option<Table>,
    use_lockfile: bool,
    key: String,
    /// Empty, or ending in a slash.
    workspace_prefix: String,
    state_tags: Vec<(String, String)>,
    lock_tags: Vec<(String, String)>,
}

fn failure(action: &str, error: nigari_aws::Error) -> Error {
    match error {
        nigari_aws::Error::Config(problem) => invalid(problem),
        _ if error.is_transient() => Error::failed(action, error),
        nigari_aws::Error::Credentials { .. } => Error::denied(action, error),
        nigari_aws::Error::Refused(refusal) if refusal.is_denied() => Error::denied(action, refusal),
        nigari_aws::Error::Refused(refusal) if is_missing(&refusal) => Error::missing(action, refusal),
        _ => Error::rejected(action, error),
    }
}

fn is_missing(refusal: &Refusal) -> bool {
    refusal.status == nigari_http::StatusCode::NOT_FOUND || refusal.code == "ResourceNotFoundException"
}

fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::Config(format!("in the backend \"s3\", {problem}"))
}

/// Takes `.`, `..` and empty parts out of a path.
fn cleaned(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

impl S3 {
    pub fn new(config: &BackendConfig, arguments: &Arguments) -> Result<Self> {
        let key = arguments.required("key", &[])?;
        let prefix = arguments.get("workspace_key_prefix").and_then(Value::as_str).unwrap_or("env:");
        for (name, text) in [("key", key.as_str()), ("workspace_key_prefix", prefix)] {
            if text.starts_with('/') || text.ends_with('/') {
                return Err(invalid(format!("{name:?} must not start or end with \"/\"")));
            }
        }
        Ok(Self {
            login: Login::new(config)?,
            bucket: Bucket::new(arguments)?,
            table: arguments.text("dynamodb_table", &[]).map(|name| Table { name }),
            use_lockfile: arguments.flag("use_lockfile", &[])?,
            key,
            workspace_prefix: if prefix.is_empty() { String::new() } else { format!("{prefix}/") },
            state_tags: arguments.pairs("state_tags"),
            lock_tags: arguments.pairs("lock_tags"),
        })
    }

    /// OpenTofu takes the default workspace's key as it is, and cleans the others'.
    fn object_key(&self, workspace: &str) -> String {
        match workspace {
            DEFAULT_WORKSPACE => self.key.clone(),
            _ => cleaned(&format!("{}{workspace}/{}", self.workspace_prefix, self.key)),
        }
    }
}

impl Backend for S3 {
    fn workspaces(self: Box<Self>) -> Result<Vec<String>> {
        let keys = self.bucket.list(&*self.login.connect()?, &self.workspace_prefix)?;
        let names = keys.iter().filter_map(|key| {
            let (name, _) = key.strip_prefix(&self.workspace_prefix)?.split_once('/')?;
            (self.object_key(name) == *key).then(|| name.to_owned())
        });
        Ok(names.collect())
    }

    fn key(&self, workspace: &str) -> String {
        format!("s3://{}/{}", self.bucket.name, self.object_key(workspace))
    }

    fn open(self: Box<Self>, workspace: &str) -> Result<Box<dyn ByteStore>> {
        let (aws, key) = (self.login.connect()?, self.object_key(workspace));
        Ok(Box::new(store::ObjectStore::new(*self, aws, key)))
    }
}
