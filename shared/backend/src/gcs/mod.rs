//! The `gcs` backend: an object for each workspace, locked by a second object beside it.

mod bucket;
mod store;

use base64::prelude::{BASE64_STANDARD, Engine};
use nigari_http::{Retries, Tls, Url};
use nigari_login::{Google, google};
use nigari_value::Type;

use self::bucket::{Bucket, Encryption};
use crate::arguments::{Arguments, object_type};
use crate::bytes::{Backend, ByteStore};
use crate::service::parse_address;
use crate::{Result, versioned};

const SCOPE: &str = "https://www.googleapis.com/auth/devstorage.read_write";
const CREDENTIALS_VARIABLES: &[&str] = &["GOOGLE_BACKEND_CREDENTIALS", "GOOGLE_CREDENTIALS"];
const STATE_SUFFIX: &str = ".tfstate";

pub(crate) const PLACE_VARIABLES: &[(&str, &str)] = &[("kms_encryption_key", "GOOGLE_KMS_ENCRYPTION_KEY")];

pub(crate) fn schema() -> Type {
    object_type(&[
        (
            Type::String,
            "bucket prefix credentials access_token impersonate_service_account encryption_key
             kms_encryption_key storage_custom_endpoint universe_domain",
        ),
        (Type::list(Type::String), "impersonate_service_account_delegates"),
    ])
}

/// Refuses what would make a coordinator send one of its own files. See [`crate::BackendConfig::confine`].
pub(crate) fn confine(arguments: &Arguments) -> Result<()> {
    if arguments
        .chosen("encryption_key", &["GOOGLE_ENCRYPTION_KEY"])
        .is_some_and(|key| decode_key(&key).is_none())
    {
        return Err(arguments.names_file("encryption_key"));
    }
    let credentials = arguments.chosen("credentials", CREDENTIALS_VARIABLES);
    credentials
        .map_or(Ok(()), |text| google::check_portable(&text))
        .map_err(|problem| arguments.invalid(problem))
}

pub(crate) struct Gcs {
    bucket: Bucket,
    /// Empty, or ending in a slash.
    prefix: String,
    encryption: Encryption,
}

impl Gcs {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let universe_domain = arguments.text("universe_domain", &["GOOGLE_BACKEND_UNIVERSE_DOMAIN"]);
        let emulator = arguments.env(&["STORAGE_EMULATOR_HOST"]);
        let endpoint = endpoint(arguments, emulator.as_deref(), universe_domain.as_deref())?;
        let settings = google::Settings {
            access_token: arguments.text("access_token", &["GOOGLE_OAUTH_ACCESS_TOKEN"]),
            credentials: arguments.text("credentials", CREDENTIALS_VARIABLES),
            impersonate: arguments.text(
                "impersonate_service_account",
                &["GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT", "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"],
            ),
            delegates: arguments.texts("impersonate_service_account_delegates"),
            universe_domain,
            dir: arguments.path(""),
        };
        let bucket = Bucket {
            name: arguments.required("bucket", &[])?,
            client: arguments.http_client(Tls::default(), Retries::default())?,
            login: emulator.is_none().then(|| Google::new(settings, SCOPE)),
            endpoint,
        };
        let prefix = folder(&arguments.text("prefix", &[]).unwrap_or_default());
        Ok(Self { bucket, prefix, encryption: encryption(arguments)? })
    }
}

impl Backend for Gcs {
    fn workspaces(self: Box<Self>) -> Result<Vec<String>> {
        let objects = self.bucket.list(&self.prefix)?;
        let names =
            objects.iter().filter_map(|name| name.strip_prefix(&self.prefix)?.strip_suffix(STATE_SUFFIX));
        Ok(names.map(str::to_owned).collect())
    }

    fn key(&self, workspace: &str) -> String {
        self.bucket.place(&format!("{}{workspace}{STATE_SUFFIX}", self.prefix))
    }

    fn open(self: Box<Self>, workspace: &str) -> Result<Box<dyn ByteStore>> {
        let Self { bucket, prefix, encryption } = *self;
        let (state, lock) =
            (format!("{prefix}{workspace}{STATE_SUFFIX}"), format!("{prefix}{workspace}.tflock"));
        Ok(versioned::store(store::Store { bucket, encryption, state, lock, held: None }))
    }
}

fn endpoint(arguments: &Arguments, emulator: Option<&str>, universe_domain: Option<&str>) -> Result<Url> {
    let variables = ["GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT", "GOOGLE_STORAGE_CUSTOM_ENDPOINT"];
    let url = match (arguments.text("storage_custom_endpoint", &variables), emulator) {
        (Some(custom), _) => parse_address(&custom, "https"),
        (None, Some(host)) => parse_address(host, "http"),
        (None, None) => {
            parse_address(&format!("storage.{}", universe_domain.unwrap_or("googleapis.com")), "https")
        }
    };
    let mut url =
        url.ok_or_else(|| arguments.invalid("\"storage_custom_endpoint\" is not an HTTP address"))?;
    if url.path() == "/" {
        url.set_path("/storage/v1/");
    }
    Ok(url)
}

/// OpenTofu treats the prefix as a path, so `./a//b` is `a/b/`.
fn folder(prefix: &str) -> String {
    let mut parts = Vec::new();
    for part in prefix.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
            parts.push(part);
        }
    }
    parts.iter().flat_map(|part| [part, "/"]).collect()
}

fn encryption(arguments: &Arguments) -> Result<Encryption> {
    if arguments.get("encryption_key").is_some() && arguments.get("kms_encryption_key").is_some() {
        return Err(arguments.invalid("\"encryption_key\" and \"kms_encryption_key\" cannot both be set"));
    }
    // No message quotes the text, which is a key unless it is a path.
    let read = |text: String| {
        decode_key(&text).or_else(|| decode_key(&arguments.read_file(&text).ok()?)).ok_or_else(|| {
            arguments.invalid("\"encryption_key\" is neither 32 bytes in Base64 nor a file that holds them")
        })
    };
    Ok(Encryption {
        key: arguments.text("encryption_key", &["GOOGLE_ENCRYPTION_KEY"]).map(read).transpose()?,
        kms_key: arguments.text("kms_encryption_key", &["GOOGLE_KMS_ENCRYPTION_KEY"]),
    })
}

fn decode_key(text: &str) -> Option<[u8; 32]> {
    BASE64_STANDARD.decode(text.trim()).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_prefix_is_cleaned_as_a_path() {
        let cleaned = ["", "/", "a", "/a/b/", "./a//b", "a/../b", "../../a"].map(super::folder);
        assert_eq!(cleaned, ["", "", "a/", "a/b/", "a/b/", "b/", "../../a/"]);
    }
}
