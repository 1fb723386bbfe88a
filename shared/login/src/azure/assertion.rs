//! What an application shows in place of a secret: a token of its CI system, or one signed with its certificate.

use azure_core::http::ClientMethodOptions;
use azure_identity::ClientAssertion;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use nigari_http::{Client, Request, Url};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use serde::Deserialize;
use serde_json::json;

use super::settings::{either, unreadable};
use super::{Cloud, Settings, transport};
use crate::{Error, Result, file};

pub(super) enum Assertion {
    /// `oidc_token`, or its file, which is read anew since it is replaced before it expires.
    Given(Settings),
    /// As GitHub Actions issues it.
    Requested { client: Client, url: Url, token: String },
    /// The vendor's crate can sign only with OpenSSL.
    Signed { key: Box<RsaKeyPair>, thumbprint: String, client_id: String, audience: String },
}

impl Assertion {
    pub fn federated(settings: &Settings, cloud: &Cloud, client: &Client) -> Result<Self> {
        if settings.text_or_file("oidc_token")?.is_some() {
            return Ok(Self::Given(settings.clone()));
        }
        let (Some(url), Some(token)) =
            (settings.text("oidc_request_url"), settings.text("oidc_request_token"))
        else {
            return Err(Error::Config(
                "it needs \"oidc_token\", \"oidc_token_file_path\", or \"oidc_request_url\" with \"oidc_request_token\""
                    .to_owned(),
            ));
        };
        let mut url =
            Url::parse(&url).map_err(|_| Error::Config("\"oidc_request_url\" is not a URL".to_owned()))?;
        if !url.query_pairs().any(|(name, _)| name == "audience") {
            url.query_pairs_mut().append_pair("audience", cloud.exchange_audience);
        }
        Ok(Self::Requested { client: client.clone(), url, token })
    }

    /// `None` if no certificate is given.
    pub fn signed(settings: &Settings, cloud: &Cloud) -> Result<Option<Self>> {
        let invalid = |cause: &str| Error::Config(format!("the client certificate {cause}"));
        let (name, path_name) = ("client_certificate", "client_certificate_path");
        let decode = |text| BASE64_STANDARD.decode(text).map_err(|_| invalid("is not in Base64"));
        let read = |path: String| file::read(&settings.dir, &path).map_err(|error| unreadable(&path, &error));
        let given = settings.text(name).map(decode).transpose()?;
        let in_file = settings.text(path_name).map(read).transpose()?;
        let Some(bytes) = either((name, given), (path_name, in_file))? else { return Ok(None) };

        let password = settings.text("client_certificate_password").unwrap_or_default();
        let archive = p12::PFX::parse(&bytes).map_err(|_| invalid("is not a PKCS #12 file"))?;
        let first = |bags: std::result::Result<Vec<Vec<u8>>, _>| bags.ok()?.into_iter().next();
        let (Some(key), Some(certificate)) =
            (first(archive.key_bags(&password)), first(archive.cert_x509_bags(&password)))
        else {
            return Err(invalid(
                "has another password, or was not exported with the legacy ciphers of PKCS #12",
            ));
        };
        let key =
            RsaKeyPair::from_pkcs8(&key).map_err(|_| invalid("needs an RSA key of 2048 to 4096 bits"))?;
        let thumbprint = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, &certificate);
        let (authority, tenant) = (cloud.authority.trim_end_matches('/'), settings.required("tenant_id")?);
        Ok(Some(Self::Signed {
            key: Box::new(key),
            thumbprint: BASE64_URL_SAFE_NO_PAD.encode(thumbprint),
            client_id: settings.client_id()?,
            audience: format!("{authority}/{tenant}/oauth2/v2.0/token"),
        }))
    }

    fn make(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Answer {
            value: String,
        }
        match self {
            Self::Given(settings) => Ok(settings.text_or_file("oidc_token")?.unwrap_or_default()),
            Self::Requested { client, url, token } => {
                let request = Request::get(url.clone()).header("accept", "application/json; api-version=2.0");
                transport::ask(client, &request.bearer(token)).map(|Answer { value }| value)
            }
            Self::Signed { key, thumbprint, client_id, audience } => {
                let now = jiff::Timestamp::now().as_second();
                let header = json!({"alg": "RS256", "typ": "JWT", "x5t": thumbprint});
                let claims = json!({
                    "aud": audience, "iss": client_id, "sub": client_id,
                    "jti": uuid::Uuid::new_v4(), "nbf": now, "exp": now + 600,
                });
                let text =
                    [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(
                    &RSA_PKCS1_SHA256,
                    &ring::rand::SystemRandom::new(),
                    text.as_bytes(),
                    &mut signature,
                )
                .map_err(|_| Error::Config("the client certificate's key cannot sign".to_owned()))?;
                Ok(format!("{text}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
            }
        }
    }
}

impl std::fmt::Debug for Assertion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Assertion")
    }
}

#[async_trait::async_trait]
impl ClientAssertion for Assertion {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        self.make().map_err(transport::wrap)
    }
}
