//! Signed calls to AWS services, and where those services are.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4;
use url::Url;

use super::credentials::CredentialSource;
use super::xml;
use crate::arguments::Arguments;
use crate::{Error, Result};
use nigari_http::{Client, Request, Response, Retries, Tls, Verify};

pub(super) struct Aws {
    pub region: String,
    transport: Client,
    credentials: CredentialSource,
}

/// One service in one region.
pub(super) struct Service {
    pub name: &'static str,
    pub region: String,
    pub url: Url,
}

impl Aws {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let region = arguments.required("region", &["AWS_REGION", "AWS_DEFAULT_REGION"])?;
        if arguments.text("retry_mode", &[]).is_some_and(|mode| mode != "standard") {
            return Err(arguments.invalid("nigari supports only \"standard\" as \"retry_mode\""));
        }
        let bundle = arguments.text("custom_ca_bundle", &["AWS_CA_BUNDLE"]);
        let tls = Tls {
            verify: Verify::unless(arguments.flag("insecure", &[])?),
            roots: bundle.map(|path| arguments.read_file(&path)).transpose()?,
            ..Tls::default()
        };
        let retries = Retries {
            count: arguments.count("max_retries", &[])?.unwrap_or(5),
            first_pause: Duration::from_millis(200),
            longest_pause: Duration::from_secs(20),
        };
        Ok(Self {
            transport: arguments.http_client(tls, retries)?,
            credentials: CredentialSource::new(arguments, &region)?,
            region,
        })
    }

    pub fn call(&self, service: &Service, action: &str, request: Request) -> Result<Response> {
        service.call(&self.transport, Some(self.credentials.get(&self.transport)?), action, request)
    }
}

impl Service {
    /// `legacy` is the argument that named the endpoint before there was `endpoints`.
    pub fn new(arguments: &Arguments, name: &'static str, legacy: &str, region: &str) -> Result<Self> {
        let upper = name.to_uppercase();
        let variables =
            [&format!("AWS_ENDPOINT_URL_{upper}"), &format!("AWS_{upper}_ENDPOINT"), "AWS_ENDPOINT_URL"];
        let custom =
            arguments.text(&format!("endpoints.{name}"), &[]).or_else(|| arguments.text(legacy, &variables));
        let url = match custom {
            Some(url) if url.contains("://") => url,
            Some(host) => format!("https://{host}"),
            None => standard_url(
                name,
                region,
                arguments.flag("use_fips_endpoint", &["AWS_USE_FIPS_ENDPOINT"])?,
                arguments.flag("use_dualstack_endpoint", &["AWS_USE_DUALSTACK_ENDPOINT"])?,
            ),
        };
        let url = Url::parse(&url).map_err(|error| {
            arguments.invalid(format!("the endpoint or region of {name} is invalid: {error}"))
        })?;
        Ok(Self { name, region: region.to_owned(), url })
    }

    /// Sends a request, signed if there are credentials. `action` says what for, should it fail.
    pub fn call(
        &self,
        transport: &Client,
        credentials: Option<Credentials>,
        action: &str,
        mut request: Request,
    ) -> Result<Response> {
        if let Some(credentials) = credentials {
            let signature = self.sign(credentials, &request).map_err(|error| Error::failed(action, error))?;
            request.headers.extend(signature);
        }
        transport.send(&request).map_err(|error| Error::unsent(action, error))
    }

    fn sign(
        &self,
        credentials: Credentials,
        request: &Request,
    ) -> Result<Vec<(String, String)>, Box<dyn std::error::Error>> {
        let mut settings = SigningSettings::default();
        if self.name == "s3" {
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        }
        let identity = credentials.into();
        let parameters = v4::SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(self.name)
            .time(SystemTime::now())
            .settings(settings)
            .build()?;
        let signable = SignableRequest::new(
            request.method.as_str(),
            request.url.as_str(),
            request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())),
            SignableBody::Bytes(&request.body),
        )?;
        let (instructions, _) = sign(signable, &parameters.into())?.into_parts();
        Ok(instructions.headers().map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}

fn standard_url(service: &str, region: &str, fips: bool, dual_stack: bool) -> String {
    let (domain, dual_stack_domain) = match region.split('-').next() {
        Some("cn") => ("amazonaws.com.cn", "api.amazonwebservices.com.cn"),
        Some("eusc") => ("amazonaws.eu", "api.amazonwebservices.eu"),
        _ => ("amazonaws.com", "api.aws"),
    };
    let fips = if fips { "-fips" } else { "" };
    match (service, dual_stack) {
        ("s3", true) => format!("https://s3{fips}.dualstack.{region}.{domain}"),
        (_, true) => format!("https://{service}{fips}.{region}.{dual_stack_domain}"),
        (_, false) => format!("https://{service}{fips}.{region}.{domain}"),
    }
}

/// The error for an answer of S3 or STS that is not a success.
pub(super) fn refusal(action: &str, response: &Response) -> Error {
    let details = ["Code", "Message"].into_iter().filter_map(|name| xml::text(&response.body, name));
    Error::answered(action, response.status, details.collect::<Vec<_>>().join(": "))
}
