//! A `gcs::` source: a bucket of Google Cloud Storage.

use std::path::Path;

use nigari_http::Request;
use nigari_login::google::{self, Google};
use serde::Deserialize;
use url::Url;

use super::bucket::{Bucket, path_of};
use crate::Services;
use crate::cli_config::variable;
use crate::error::{Error, Result};
use crate::http::under;

const SCOPE: &str = "https://www.googleapis.com/auth/devstorage.read_only";

pub(super) struct Gcs<'a> {
    services: &'a Services<'a>,
    endpoint: Url,
    bucket: String,
    generation: Option<String>,
    /// An emulator needs none.
    login: Option<Google>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Page {
    items: Vec<Item>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Item {
    name: String,
}

impl<'a> Gcs<'a> {
    /// The bucket, and the key or prefix in it.
    pub fn open(services: &'a Services<'a>, url: &Url) -> Result<(Self, String)> {
        let path = path_of(url);
        let is_google = url.host_str().is_some_and(|host| host.ends_with(".googleapis.com"));
        let (true, &[_, _, bucket, key]) = (is_google, Vec::from_iter(path.splitn(4, '/')).as_slice()) else {
            let form = "https://www.googleapis.com/storage/v1/BUCKET/PATH";
            return Err(Error::Unavailable(format!("a gcs:: source has the form {form}")));
        };
        let emulator = variable("STORAGE_EMULATOR_HOST");
        let endpoint = match &emulator {
            Some(host) if !host.contains("://") => format!("http://{host}"),
            Some(url) => url.clone(),
            None => "https://storage.googleapis.com".to_owned(),
        };
        let endpoint = Url::parse(&endpoint)
            .and_then(|url| url.join("/"))
            .map_err(|cause| Error::Unavailable(format!("STORAGE_EMULATOR_HOST is invalid: {cause}")))?;
        let settings =
            google::Settings { access_token: variable("GOOGLE_OAUTH_ACCESS_TOKEN"), ..Default::default() };
        let login = emulator.is_none().then(|| Google::new(settings, SCOPE));
        let generation = url.fragment().map(str::to_owned);
        Ok((Self { services, endpoint, bucket: bucket.to_owned(), generation, login }, key.to_owned()))
    }

    fn request(&self, url: Url) -> Result<Request<'static>> {
        let Some(login) = &self.login else { return Ok(Request::get(url)) };
        login.authorize(Request::get(url)).map_err(|error| Error::Unavailable(error.to_string()))
    }
}

impl Bucket for Gcs<'_> {
    fn list(&self, prefix: &str, page: Option<&str>) -> Result<(Vec<String>, Option<String>)> {
        let mut url = under(&self.endpoint, ["storage", "v1", "b", &self.bucket, "o"]);
        url.query_pairs_mut()
            .append_pair("prefix", prefix)
            .extend_pairs(page.map(|token| ("pageToken", token)));
        let Page { items, next_page_token } =
            self.services.http.ask(&self.request(url)?)?.accepted()?.json()?;
        Ok((
            items.into_iter().map(|item| item.name).collect(),
            next_page_token.filter(|token| !token.is_empty()),
        ))
    }

    fn download(&self, key: &str, file: &Path) -> Result<()> {
        let mut url = under(&self.endpoint, [self.bucket.as_str()].into_iter().chain(key.split('/')));
        if let Some(generation) = &self.generation {
            url.query_pairs_mut().append_pair("generation", generation);
        }
        self.services.http.download(&self.request(url)?, file, key, self.services.progress)
    }
}
