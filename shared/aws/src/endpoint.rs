//! Where a service and a bucket are.

use std::fmt;

use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use nigari_http::{Method, Request, Url};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::Result;
use crate::profile::Profiles;
use crate::{Error, Settings};

/// What a signature requires to be escaped.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    S3,
    DynamoDb,
    Kms,
    Sts,
}

impl Service {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            Self::DynamoDb => "dynamodb",
            Self::Kms => "kms",
            Self::Sts => "sts",
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Copy)]
struct Variant {
    fips: bool,
    dual_stack: bool,
}

pub(crate) fn locate(
    service: Service,
    region: &str,
    settings: &Settings,
    profiles: &Profiles,
) -> Result<Url> {
    let upper = service.name().to_uppercase();
    let own = settings.variable(&[&format!("AWS_ENDPOINT_URL_{upper}"), &format!("AWS_{upper}_ENDPOINT")]);
    let general = settings.variable(&["AWS_ENDPOINT_URL"]).or_else(|| profiles.endpoint(service));
    let general = general.filter(|_| !profiles.is_on(settings, "ignore_configured_endpoint_urls"));
    let url = match settings.endpoints.get(&service).cloned().or(own).or(general) {
        Some(url) if url.contains("://") => url,
        Some(host) => format!("https://{host}"),
        None => {
            let fips = settings.use_fips || profiles.is_on(settings, "use_fips_endpoint");
            let dual_stack = settings.use_dual_stack || profiles.is_on(settings, "use_dualstack_endpoint");
            standard(service, region, Variant { fips, dual_stack })?
        }
    };
    let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::Config(format!("the endpoint of {service} is not an http or https URL")))
}

/// STS's rules know every partition's domains. The other services' names differ from its own in the first label.
fn standard(service: Service, region: &str, variant: Variant) -> Result<String> {
    let invalid =
        |cause: &dyn fmt::Display| Error::Config(format!("{service} has no endpoint in {region:?}: {cause}"));
    if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(invalid(&"that is not the name of a region"));
    }
    let sts = |fips: bool, dual_stack: bool| {
        let parameters = Params::builder().region(region).use_fips(fips).use_dual_stack(dual_stack).build();
        let (resolver, parameters) = (DefaultResolver::new(), parameters.map_err(|error| invalid(&error))?);
        let endpoint = futures::executor::block_on(ResolveEndpoint::resolve_endpoint(&resolver, &parameters));
        endpoint.map(|endpoint| endpoint.url().to_owned()).map_err(|error| invalid(&error))
    };
    let fips = if variant.fips { "-fips" } else { "" };
    let (url, label) = match service {
        // In GovCloud, the usual names of these two are their FIPS names.
        Service::Sts | Service::DynamoDb => (sts(variant.fips, variant.dual_stack)?, service.to_string()),
        Service::Kms => (sts(false, variant.dual_stack)?, format!("kms{fips}")),
        Service::S3 if variant.dual_stack => (sts(false, false)?, format!("s3{fips}.dualstack")),
        Service::S3 => (sts(false, false)?, format!("s3{fips}")),
    };
    Ok(url.replacen("://sts", &format!("://{label}"), 1))
}

pub(crate) fn bucket_url(mut endpoint: Url, bucket: &str, path_style: bool) -> Result<Url> {
    if bucket.starts_with("arn:") || bucket.ends_with("--x-s3") {
        return Err(Error::Config(format!(
            "nigari supports neither ARNs nor directory buckets, and the bucket is {bucket:?}; \
             an access point works by its alias"
        )));
    }
    // A name with dots would not match the endpoint's wildcard certificate.
    let is_label = (3..=63).contains(&bucket.len())
        && bucket.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    match endpoint.domain().filter(|_| is_label && !path_style).map(|domain| format!("{bucket}.{domain}")) {
        Some(host) => (endpoint.set_host(Some(&host)))
            .map_err(|error| Error::Config(format!("the bucket's name is invalid: {error}")))?,
        None => endpoint.set_path(&format!("{}/{}", endpoint.path().trim_end_matches('/'), escape(bucket))),
    }
    Ok(endpoint)
}

/// Escapes a name or value for a query, as a signature needs it.
pub fn escape(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

/// A request for an object in the bucket at `bucket`. To S3, `.` and `..` in a key are ordinary text.
pub fn object_request<'a>(method: Method, bucket: &Url, key: &str) -> Request<'a> {
    const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');
    let path =
        format!("{}/{}", bucket.path().trim_end_matches('/'), utf8_percent_encode(key, RESERVED_IN_PATH));
    let mut url = bucket.clone();
    url.set_path(&path);
    Request { verbatim_path: Some(path), ..Request::new(method, url) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_partition_has_its_own_names() {
        let cases = [
            (Service::S3, "eu-west-1", false, false, "s3.eu-west-1.amazonaws.com"),
            (Service::S3, "cn-north-1", false, true, "s3.dualstack.cn-north-1.amazonaws.com.cn"),
            (Service::S3, "us-gov-west-1", true, false, "s3-fips.us-gov-west-1.amazonaws.com"),
            (Service::S3, "us-iso-east-1", false, false, "s3.us-iso-east-1.c2s.ic.gov"),
            (Service::Sts, "us-gov-west-1", true, false, "sts.us-gov-west-1.amazonaws.com"),
            (Service::DynamoDb, "us-gov-west-1", true, false, "dynamodb.us-gov-west-1.amazonaws.com"),
            (Service::DynamoDb, "us-east-2", true, true, "dynamodb-fips.us-east-2.api.aws"),
            (Service::Kms, "us-gov-west-1", true, false, "kms-fips.us-gov-west-1.amazonaws.com"),
            (Service::Kms, "eusc-de-east-1", false, false, "kms.eusc-de-east-1.amazonaws.eu"),
        ];
        for (service, region, fips, dual_stack, host) in cases {
            assert_eq!(
                standard(service, region, Variant { fips, dual_stack }).unwrap(),
                format!("https://{host}")
            );
        }
        assert!(standard(Service::S3, "a.test/", Variant { fips: false, dual_stack: false }).is_err());
    }

    #[test]
    fn a_key_is_sent_as_it_is() {
        let bucket = bucket_url("https://store.test".parse().unwrap(), "states", false).unwrap();
        let request = object_request(Method::GET, &bucket, "./a//../b c:d");
        assert_eq!(request.target(), "https://states.store.test/./a//../b%20c%3Ad");
    }
}
