//! Signs requests and sends them, with credentials that are renewed before they expire.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4;
use nigari_http::{Client, Method, Request, Response, Retries, Tls, Url, Verify};

use crate::credentials::Search;
use crate::error::Result;
use crate::profile::{Profiles, read_text};
use crate::sts::Sts;
use crate::transport::{Transport, block_on};
use crate::{Error, Refusal, Service, Settings, endpoint};

/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(300);

/// AWS refuses a signature whose time is five minutes off.
const TOLERATED_SKEW: Duration = Duration::from_secs(240);

pub struct Aws {
    settings: Settings,
    profiles: Profiles,
    region: String,
    client: Client,
    cached: Mutex<Option<Credentials>>,
    /// AWS's time and when it told it, once this machine's clock has proved wrong.
    correction: Mutex<Option<(SystemTime, Instant)>>,
}

impl Aws {
    /// Reads the profiles and the CA bundle. Credentials are looked for when they are first needed.
    pub fn new(settings: Settings) -> Result<Self> {
        let profiles = Profiles::load(&settings)?;
        let region = (settings.region.clone())
            .or_else(|| settings.variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]))
            .or_else(|| profiles.setting(&settings, "region"))
            .ok_or_else(|| Error::Config("the argument \"region\" (or AWS_REGION) is required".to_owned()))?;
        let bundle = profiles.setting(&settings, "ca_bundle").map(|name| settings.path(&name));
        let roots = settings.ca_bundle.clone().or(bundle).map(|path| {
            read_text(&path)
                .map_err(|error| Error::Config(format!("{} cannot be read: {error}", path.display())))
        });
        let client = Client::new(nigari_http::Settings {
            tls: Tls {
                verify: Verify::unless(settings.insecure),
                roots: roots.transpose()?,
                ..Tls::default()
            },
            proxies: settings.proxies.clone(),
            retries: Retries { count: settings.max_retries.unwrap_or(5), ..Retries::default() },
            follow_redirects: false,
            ..nigari_http::Settings::default()
        });
        let client = client.map_err(|error| Error::Config(error.to_string()))?;
        Ok(Self {
            settings,
            profiles,
            region,
            client,
            cached: Mutex::default(),
            correction: Mutex::default(),
        })
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    pub fn endpoint(&self, service: Service) -> Result<Url> {
        endpoint::locate(service, &self.region, &self.settings, &self.profiles)
    }

    pub fn bucket_url(&self, bucket: &str, path_style: bool) -> Result<Url> {
        endpoint::bucket_url(self.endpoint(Service::S3)?, bucket, path_style)
    }

    pub fn credentials(&self) -> Result<Credentials> {
        let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        let lasting = |time| {
            cached.clone().filter(|known| known.expiry().is_none_or(|end| end > SystemTime::now() + time))
        };
        if let Some(credentials) = lasting(MARGIN) {
            return Ok(credentials);
        }
        match (self.search(), lasting(Duration::ZERO)) {
            (Err(error), Some(credentials)) => {
                tracing::warn!(%error, "going on with credentials that expire soon");
                Ok(credentials)
            }
            (found, _) => Ok(cached.insert(found?).clone()),
        }
    }

    fn search(&self) -> Result<Credentials> {
        let Self { settings, profiles, region, .. } = self;
        let sts_region = settings.sts_region.as_ref().unwrap_or(region);
        let url =
            endpoint::locate(Service::Sts, sts_region, settings, profiles).map_err(|error| error.to_string());
        let sts = Sts { transport: Transport::new(self.client.clone()), region: sts_region.clone(), url };
        let search = Search { settings, profiles, region, sts };
        block_on(|| search.run()).map_err(|error| Error::Credentials {
            origin: "any source".to_owned(),
            cause: error.to_string(),
            is_transient: true,
        })?
    }

    /// The answer to a signed request, whatever its status. A throttled request is sent again.
    pub fn send(&self, service: Service, request: Request) -> Result<Response> {
        let credentials = self.credentials()?;
        let mut signed = || {
            let signature = self.sign(service, credentials.clone(), &request);
            let signature =
                signature.map_err(|error| nigari_http::Error::Invalid(format!("cannot sign: {error}")))?;
            Ok(request.borrowed().headers(signature))
        };
        let asks_for_retry =
            |response: &Response| self.corrects_clock(response) || Refusal::asks_for_retry(response);
        Ok(self.client.send_with(&mut signed, &asks_for_retry)?)
    }

    fn now(&self) -> SystemTime {
        let correction = *self.correction.lock().unwrap_or_else(PoisonError::into_inner);
        correction.map_or_else(SystemTime::now, |(time, told)| time + told.elapsed())
    }

    /// Takes over the time of a refusal that this machine's clock may have caused.
    fn corrects_clock(&self, response: &Response) -> bool {
        let Some(time) = response.date().filter(|_| matches!(response.status.as_u16(), 400 | 403)) else {
            return false;
        };
        let is_off =
            time.duration_since(self.now()).unwrap_or_else(|behind| behind.duration()) > TOLERATED_SKEW;
        if is_off {
            *self.correction.lock().unwrap_or_else(PoisonError::into_inner) = Some((time, Instant::now()));
        }
        is_off
    }

    /// Calls an operation such as `TrentService.Decrypt` of a service that speaks JSON.
    pub fn call_json(
        &self,
        service: Service,
        target: &str,
        input: &serde_json::Value,
    ) -> Result<serde_json::Value> {
        let version = if service == Service::DynamoDb { "1.0" } else { "1.1" };
        let request = Request::new(Method::POST, self.endpoint(service)?)
            .header("content-type", format!("application/x-amz-json-{version}"))
            .header("x-amz-target", target);
        let response = self.send(service, request.body(input.to_string().into_bytes()))?;
        if !response.status.is_success() {
            return Err(Error::Refused(Refusal::new(&response)));
        }
        let message = |error| format!("the answer is not JSON: {error}");
        let invalid =
            |error| Refusal { status: response.status, code: String::new(), message: message(error) };
        response.json().map_err(|error| Error::Refused(invalid(error)))
    }

    fn sign(
        &self,
        service: Service,
        credentials: Credentials,
        request: &Request,
    ) -> Result<Vec<(String, String)>, Box<dyn std::error::Error>> {
        let mut settings = SigningSettings::default();
        if service == Service::S3 {
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        }
        let identity = credentials.into();
        let parameters = v4::SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(service.name())
            .time(self.now())
            .settings(settings)
            .build()?;
        let signable = SignableRequest::new(
            request.method.as_str(),
            request.target(),
            request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())),
            SignableBody::Bytes(&request.body),
        )?;
        let (instructions, _) = sign(signable, &parameters.into())?.into_parts();
        Ok(instructions.headers().map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}
