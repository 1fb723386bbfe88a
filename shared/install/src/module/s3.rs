//! An `s3::` source: a bucket of S3, or of a service that speaks its protocol.

use std::path::Path;

use nigari_aws::{Aws, Credentials, Refusal, Service, Settings, escape, object_request, xml};
use nigari_http::{Method, Request};
use url::Url;

use super::bucket::{Bucket, path_of};
use crate::error::{AtPath, Error, Result};

const DEFAULT_REGION: &str = "us-east-1";

pub(super) struct S3 {
    aws: Aws,
    name: String,
    url: Url,
    version: Option<String>,
}

impl S3 {
    /// The bucket, and the key or prefix in it.
    pub fn open(url: &Url) -> Result<(Self, String)> {
        let parameter =
            |name: &str| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        let mut settings = Settings { profile: parameter("aws_profile"), ..Settings::default() };
        if let Some((id, secret)) = parameter("aws_access_key_id").zip(parameter("aws_access_key_secret")) {
            settings.keys =
                Some(Credentials::new(id, secret, parameter("aws_access_token"), None, "a module's source"));
        }
        let (bucket, region) = match url.host_str().and_then(amazon_host) {
            Some((bucket, region)) => (bucket, region.map(str::to_owned)),
            None => {
                settings.endpoints.insert(Service::S3, url.origin().ascii_serialization());
                (None, None)
            }
        };
        settings.region =
            Some(region.or_else(|| parameter("region")).unwrap_or_else(|| DEFAULT_REGION.to_owned()));
        let path = path_of(url);
        let (name, key) =
            bucket.map(|bucket| (bucket, path.as_str())).or_else(|| path.split_once('/')).ok_or_else(
                || Error::Unavailable("an s3:: source names a bucket, and a path in it".to_owned()),
            )?;
        let aws = Aws::new(settings).map_err(|error| failure(name, key, error))?;
        let url = aws.bucket_url(name, true).map_err(|error| failure(name, key, error))?;
        Ok((Self { aws, name: name.to_owned(), url, version: parameter("version") }, key.to_owned()))
    }

    fn send(&self, key: &str, request: Request) -> Result<Vec<u8>> {
        let response =
            self.aws.send(Service::S3, request).map_err(|error| failure(&self.name, key, error))?;
        if response.status.is_success() {
            Ok(response.body)
        } else {
            Err(failure(&self.name, key, Refusal::new(&response)))
        }
    }
}

fn failure(bucket: &str, key: &str, cause: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("s3://{bucket}/{key}: {cause}"))
}

/// The bucket and the region that a host of Amazon's names, as in `[BUCKET.]s3[-REGION|.REGION].amazonaws.com`.
fn amazon_host(host: &str) -> Option<(Option<&str>, Option<&str>)> {
    let rest = host.strip_suffix(".amazonaws.com").or_else(|| host.strip_suffix(".amazonaws.com.cn"))?;
    let (bucket, region) = match rest.rsplit_once(".s3") {
        Some((bucket, region)) => (Some(bucket), region),
        None => (None, rest.strip_prefix("s3")?),
    };
    Some((
        bucket,
        region.rsplit('.').next().map(|last| last.trim_start_matches('-')).filter(|last| !last.is_empty()),
    ))
}

impl Bucket for S3 {
    fn list(&self, prefix: &str, page: Option<&str>) -> Result<(Vec<String>, Option<String>)> {
        let mut url = self.url.clone();
        let page = page.map(|token| format!("continuation-token={}&", escape(token))).unwrap_or_default();
        url.set_query(Some(&format!("{page}list-type=2&prefix={}", escape(prefix))));
        let body = self.send(prefix, Request::get(url))?;
        let keys =
            xml::texts(&body, "Key").ok_or_else(|| failure(&self.name, prefix, "the listing is not XML"))?;
        Ok((keys, xml::text(&body, "NextContinuationToken").filter(|token| !token.is_empty())))
    }

    fn download(&self, key: &str, file: &Path) -> Result<()> {
        let mut request = object_request(Method::GET, &self.url, key).header("accept-encoding", "identity");
        request.url.set_query(
            self.version.as_ref().map(|version| format!("versionId={}", escape(version))).as_deref(),
        );
        std::fs::write(file, self.send(key, request)?).at(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_host_gives_its_bucket_and_region() {
        let (bucket, region) = (Some("my.s3-things"), Some("eu-west-1"));
        for (host, named) in [
            ("s3.amazonaws.com", Some((None, None))),
            ("s3-eu-west-1.amazonaws.com", Some((None, region))),
            ("s3.eu-west-1.amazonaws.com", Some((None, region))),
            ("my.s3-things.s3.amazonaws.com", Some((bucket, None))),
            ("my.s3-things.s3-eu-west-1.amazonaws.com", Some((bucket, region))),
            ("my.s3-things.s3.dualstack.eu-west-1.amazonaws.com", Some((bucket, region))),
            ("s3.example.com", None),
        ] {
            assert_eq!(amazon_host(host), named, "{host}");
        }
    }
}
