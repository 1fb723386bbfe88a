//! The calls of Cloud Storage's JSON API that states and locks need.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::Md5;
use nigari_http::{Client, Method, Request, Url, under};
use nigari_login::Google;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::Result;
use crate::service::{self, Answer, not_logged_in, with_query};

/// The generation of an object that does not exist.
pub(super) const ABSENT: &str = "0";

pub(super) struct Bucket {
    pub name: String,
    pub client: Client,
    /// An emulator takes none.
    pub login: Option<Google>,
    pub endpoint: Url,
}

/// How the service encrypts an object. The default is with Google's own key.
#[derive(Default)]
pub(super) struct Encryption {
    pub key: Option<[u8; 32]>,
    pub kms_key: Option<String>,
}

#[derive(Deserialize)]
struct Object {
    name: String,
    #[serde(default)]
    generation: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    items: Option<Vec<Object>>,
    #[serde(default)]
    next_page_token: String,
}

impl Encryption {
    fn headers(&self) -> Vec<(String, String)> {
        let Some(key) = self.key else { return Vec::new() };
        let values = [
            ("algorithm", "AES256".to_owned()),
            ("key", BASE64_STANDARD.encode(key)),
            ("key-sha256", BASE64_STANDARD.encode(Sha256::digest(key))),
        ];
        values.map(|(name, value)| (format!("x-goog-encryption-{name}"), value)).into()
    }
}

impl Bucket {
    pub fn place(&self, object: &str) -> String {
        format!("gs://{}/{object}", self.name)
    }

    /// The names of the objects directly in a folder.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let (mut names, mut token) = (Vec::new(), String::new());
        loop {
            let page: Page = self.page(folder, &token)?.json()?;
            names.extend(page.items.into_iter().flatten().map(|object| object.name));
            token = page.next_page_token;
            if token.is_empty() {
                return Ok(names);
            }
        }
    }

    /// The content and its generation.
    pub fn get(&self, object: &str, encryption: &Encryption) -> Result<Option<(Vec<u8>, String)>> {
        let request = Request::get(with_query(self.url(object), [("alt", "media")]));
        let answer = self.send("read", object, request.headers(encryption.headers()), &|| true)?;
        if answer.status() == 404 {
            // A missing bucket is answered alike.
            let listing = self.page(object, "")?;
            return if listing.status() == 404 { Err(listing.refusal()) } else { Ok(None) };
        }
        let answer = answer.success()?;
        let generation = answer.required_header("x-goog-generation")?;
        Ok(Some((answer.response.body, generation)))
    }

    /// The new generation, or `None` if the object is not at the generation `over`.
    pub fn put(
        &self,
        object: &str,
        content: &[u8],
        over: &str,
        encryption: &Encryption,
        wanted: &dyn Fn() -> bool,
    ) -> Result<Option<String>> {
        let mut root = self.endpoint.clone();
        root.set_path("/upload/storage/v1");
        let query = [("uploadType", "multipart"), ("name", object), ("ifGenerationMatch", over)];
        let kms_key = encryption.kms_key.as_deref().map(|name| ("kmsKeyName", name));
        let url = with_query(under(&root, ["b", &self.name, "o"]), query.into_iter().chain(kms_key));

        let boundary = uuid::Uuid::new_v4().simple();
        let part = format!("--{boundary}\r\nContent-Type: application/json\r\n\r\n");
        let metadata = json!({"name": object, "md5Hash": BASE64_STANDARD.encode(Md5::digest(content))});
        let (head, tail) = (format!("{part}{metadata}\r\n{part}"), format!("\r\n--{boundary}--"));
        let request = Request::new(Method::POST, url)
            .header("content-type", format!("multipart/related; boundary={boundary}"))
            .headers(encryption.headers())
            .body([head.as_bytes(), content, tail.as_bytes()].concat());
        let answer = self.send("write", object, request, wanted)?;
        if answer.status() == 412 { Ok(None) } else { Ok(Some(answer.json::<Object>()?.generation)) }
    }

    /// With a generation, a newer object stays.
    pub fn delete(&self, object: &str, generation: Option<&str>) -> Result<()> {
        let url = with_query(self.url(object), generation.map(|number| ("ifGenerationMatch", number)));
        let answer = self.send("delete", object, Request::new(Method::DELETE, url), &|| true)?;
        if answer.status() == 412 { Ok(()) } else { answer.success_or_gone() }
    }

    fn url(&self, object: &str) -> Url {
        under(&self.endpoint, ["b", &self.name, "o", object])
    }

    fn page(&self, prefix: &str, token: &str) -> Result<Answer> {
        let query = [("prefix", prefix), ("delimiter", "/"), ("pageToken", token)];
        let url = with_query(under(&self.endpoint, ["b", &self.name, "o"]), query);
        self.send("list", prefix, Request::get(url), &|| true)
    }

    fn send(&self, verb: &str, object: &str, request: Request, wanted: &dyn Fn() -> bool) -> Result<Answer> {
        let action = format!("{verb} {}", self.place(object));
        let request = match &self.login {
            Some(login) => login.authorize(request).map_err(|cause| not_logged_in(&action, cause))?,
            None => request,
        };
        service::send_while(&self.client, action, &request, wanted)
    }
}
