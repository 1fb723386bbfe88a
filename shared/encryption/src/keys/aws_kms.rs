//! Takes data keys from AWS KMS.

use std::path::Path;

use nigari_aws::{Aws, Service, Settings};
use nigari_value::Type;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Call, Key, Kind, parse_metadata, service};
use crate::arguments::{Arguments, schema};
use crate::envelope::Blob;

pub(super) struct AwsKms;

#[derive(Serialize, Deserialize)]
struct Wrapped {
    ciphertext_blob: Blob,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DataKey {
    plaintext: Blob,
    ciphertext_blob: Option<Blob>,
}

fn key_spec(arguments: &Arguments) -> Result<&str, String> {
    match arguments.required("key_spec")? {
        spec @ ("AES_128" | "AES_256") => Ok(spec),
        _ => Err("\"key_spec\" must be AES_128 or AES_256".to_owned()),
    }
}

fn ask(
    Call { arguments, site, .. }: &Call,
    action: &str,
    mut body: serde_json::Value,
) -> Result<DataKey, String> {
    site.check_portable(arguments, nigari_aws::FILE_ARGUMENTS)?;
    body["KeyId"] = arguments.required("kms_key_id")?.into();
    let answer =
        Settings::from_arguments(&arguments.0, Path::new("."), &site.passed(nigari_aws::FILE_VARIABLES))
            .and_then(Aws::new)
            .and_then(|aws| aws.call_json(Service::Kms, &format!("TrentService.{action}"), &body));
    service::answer(answer.map_err(|error| error.to_string())?, "KMS")
}

impl Kind for AwsKms {
    fn schema(&self) -> Type {
        let list = Type::list(Type::String);
        let role = (Type::String, ["role_arn", "duration", "policy", "session_name"].as_slice());
        let assume_role = schema(&[
            role.clone(),
            (Type::String, &["external_id"]),
            (list.clone(), &["policy_arns", "transitive_tag_keys"]),
            (Type::map(Type::String), &["tags"]),
        ]);
        let web_identity = schema(&[
            role,
            (Type::String, &["web_identity_token", "web_identity_token_file"]),
            (list.clone(), &["policy_arns"]),
        ]);
        schema(&[
            (
                Type::String,
                &["kms_key_id", "key_spec", "region", "sts_region", "retry_mode", "custom_ca_bundle"],
            ),
            (Type::String, &["access_key", "secret_key", "token", "profile"]),
            (Type::String, &["http_proxy", "https_proxy", "no_proxy"]),
            (Type::String, &["ec2_metadata_service_endpoint", "ec2_metadata_service_endpoint_mode"]),
            (Type::Bool, &["insecure", "use_dualstack_endpoint", "use_fips_endpoint"]),
            (
                Type::Bool,
                &["skip_credentials_validation", "skip_requesting_account_id", "skip_metadata_api_check"],
            ),
            (Type::Number, &["max_retries"]),
            (list.clone(), &["shared_credentials_files", "shared_config_files"]),
            (list, &["allowed_account_ids", "forbidden_account_ids"]),
            (schema(&[(Type::String, &["iam", "sts"])]), &["endpoints"]),
            (assume_role, &["assume_role"]),
            (web_identity, &["assume_role_with_web_identity"]),
        ])
    }

    fn check(&self, arguments: &Arguments, _: bool) -> Result<(), String> {
        arguments.required("kms_key_id").and(key_spec(arguments)).map(drop)
    }

    fn generate(&self, call: &Call) -> Result<Key, String> {
        let key = ask(call, "GenerateDataKey", json!({ "KeySpec": key_spec(call.arguments)? }))?;
        let ciphertext_blob = key.ciphertext_blob.ok_or("KMS gave a key without its ciphertext")?;
        Key::new(key.plaintext.0, &Wrapped { ciphertext_blob })
    }

    fn recover(&self, call: &Call, metadata: &[u8]) -> Result<Vec<u8>, String> {
        let Wrapped { ciphertext_blob } = parse_metadata(metadata)?;
        Ok(ask(call, "Decrypt", json!({ "CiphertextBlob": ciphertext_blob }))?.plaintext.0)
    }
}
