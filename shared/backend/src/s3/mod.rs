//! The `s3` backend: an object for each workspace, locked by a lock file, a DynamoDB item, or both.

mod aws;
mod bucket;
mod chain;
mod credentials;
mod store;
mod table;
mod xml;

use nigari_value::{Type, Value};

use self::aws::Aws;
use self::bucket::Bucket;
use self::table::Table;
use crate::arguments::{Arguments, object_type};
use crate::bytes::{Backend, ByteStore};
use crate::{DEFAULT_WORKSPACE, Result};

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

pub(crate) const CREDENTIAL_FILE_ARGUMENTS: &[&str] = &[
    "shared_credentials_file",
    "shared_credentials_files",
    "shared_config_files",
    "assume_role_with_web_identity.web_identity_token_file",
];

pub(crate) const CREDENTIAL_FILE_VARIABLES: &[&str] =
    &["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"];

/// Pairs of arguments of which at most one may be given.
const EXCLUSIVE: &[(&str, &str)] = &[
    ("endpoint", "endpoints.s3"),
    ("dynamodb_endpoint", "endpoints.dynamodb"),
    ("sts_endpoint", "endpoints.sts"),
    ("force_path_style", "use_path_style"),
    ("shared_credentials_file", "shared_credentials_files"),
    ("allowed_account_ids", "forbidden_account_ids"),
    ("role_arn", "assume_role"),
];

pub(crate) struct S3 {
    aws: Aws,
    bucket: Bucket,
    table: Option<Table>,
    use_lockfile: bool,
    key: String,
    /// Empty, or ending in a slash.
    workspace_prefix: String,
    state_tags: Vec<(String, String)>,
    lock_tags: Vec<(String, String)>,
}

impl S3 {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let given = |name| arguments.get(name).is_some();
        if let Some((one, other)) = EXCLUSIVE.iter().find(|(one, other)| given(one) && given(other)) {
            return Err(arguments.invalid(format!("{one:?} and {other:?} cannot both be set")));
        }
        let key = arguments.required("key", &[])?;
        let prefix = arguments.get("workspace_key_prefix").and_then(Value::as_str).unwrap_or("env:");
        for (name, text) in [("key", key.as_str()), ("workspace_key_prefix", prefix)] {
            if !text.is_empty() && text.split('/').any(|part| matches!(part, "" | "." | "..")) {
                return Err(arguments.invalid(format!(
                    "{name:?} must not start or end with \"/\", nor have an empty, \".\" or \"..\" part"
                )));
            }
        }
        let aws = Aws::new(arguments)?;
        let table = arguments.text("dynamodb_table", &[]).map(|name| Table::new(arguments, &aws, name));
        Ok(Self {
            bucket: Bucket::new(arguments, &aws)?,
            table: table.transpose()?,
            aws,
            use_lockfile: arguments.flag("use_lockfile", &[])?,
            key,
            workspace_prefix: if prefix.is_empty() { String::new() } else { format!("{prefix}/") },
            state_tags: arguments.pairs("state_tags"),
            lock_tags: arguments.pairs("lock_tags"),
        })
    }

    fn object_key(&self, workspace: &str) -> String {
        match workspace {
            DEFAULT_WORKSPACE => self.key.clone(),
            _ => format!("{}{workspace}/{}", self.workspace_prefix, self.key),
        }
    }
}

impl Backend for S3 {
    fn workspaces(self: Box<Self>) -> Result<Vec<String>> {
        let keys = self.bucket.list(&self.aws, &self.workspace_prefix)?;
        let names = keys.iter().filter_map(|key| key.strip_prefix(&self.workspace_prefix)?.split_once('/'));
        Ok(names.filter(|(_, rest)| *rest == self.key).map(|(name, _)| name.to_owned()).collect())
    }

    fn key(&self, workspace: &str) -> String {
        format!("s3://{}/{}", self.bucket.name, self.object_key(workspace))
    }

    fn open(self: Box<Self>, workspace: &str) -> Result<Box<dyn ByteStore>> {
        let key = self.object_key(workspace);
        Ok(Box::new(store::ObjectStore::new(*self, key)))
    }
}
