//! An organization's workspaces and projects.

use nigari_http::Method;
use nigari_state::file::TERRAFORM_VERSION;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, resource};
use crate::service::with_query;
use crate::{Error, Result};

pub(super) struct Organization {
    pub api: Api,
    pub name: String,
}

#[derive(Deserialize)]
pub(super) struct Document<T = Resource> {
    pub data: T,
    #[serde(default)]
    meta: Value,
}

#[derive(Deserialize)]
pub(super) struct Resource {
    pub id: String,
    #[serde(default)]
    pub attributes: Value,
    #[serde(default)]
    pub relationships: Value,
}

impl Resource {
    /// An attribute, unless it is absent or empty.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.attributes[name].as_str().filter(|text| !text.is_empty())
    }
}

impl Organization {
    pub fn place(&self, workspace: &str) -> String {
        format!("{}/{}/{workspace}", self.api.host, self.name)
    }

    /// Whether it may execute plans and applies itself.
    pub fn has_operations(&mut self) -> Result<bool> {
        let action = format!("read the organization {} at {}", self.name, self.api.host);
        let entitlements: Document =
            self.api.get(action, &["organizations", &self.name, "entitlement-set"])?.json()?;
        Ok(entitlements.data.attributes["operations"] == true)
    }

    pub fn find(&mut self, name: &str) -> Result<Option<Resource>> {
        let action = format!("read the workspace {}", self.place(name));
        let answer = self.api.get(action, &["organizations", &self.name, "workspaces", name])?;
        if answer.status() == 404 { Ok(None) } else { Ok(Some(answer.json::<Document>()?.data)) }
    }

    /// The service hides what a token may not see, so a workspace that is not found is never an empty one.
    pub fn workspace(&mut self, name: &str) -> Result<Resource> {
        self.find(name)?.ok_or_else(|| {
            let cause =
                "it does not exist, or the token may not see it; \"nigari init\" creates a missing one";
            Error::missing(format!("read the workspace {}", self.place(name)), cause)
        })
    }

    /// The names of those that match.
    pub fn workspaces(&mut self, filters: &[(&str, &str)]) -> Result<Vec<String>> {
        let found = self.list("workspaces", filters)?;
        Ok(found.iter().filter_map(|workspace| workspace.text("name")).map(str::to_owned).collect())
    }

    /// A project's ID.
    pub fn project(&mut self, name: &str) -> Result<Option<String>> {
        let found = self.list("projects", &[("filter[names]", name)])?;
        Ok(found.into_iter().find(|project| project.text("name") == Some(name)).map(|project| project.id))
    }

    /// Creates a workspace, and its project, unless they exist, and gives it the tags that it lacks.
    pub fn provide(&mut self, name: &str, project: Option<&str>, tags: &[String]) -> Result<()> {
        let listed = json!({"data": Vec::from_iter(tags.iter().map(|tag| json!({"type": "tags", "attributes": {"name": tag}})))});
        let workspace = match self.find(name)? {
            Some(workspace) => workspace,
            None => self.create(name, project, Some(&listed).filter(|_| !tags.is_empty()))?,
        };
        let has = |tag: &String| {
            workspace.attributes["tag-names"].as_array().is_some_and(|all| all.contains(&json!(tag)))
        };
        if !tags.iter().all(has) {
            let path = ["workspaces", &workspace.id, "relationships", "tags"];
            self.api
                .change(format!("tag the workspace {}", self.place(name)), Method::POST, &path, &listed)?
                .success()?;
        }
        Ok(())
    }

    fn create(&mut self, name: &str, project: Option<&str>, tags: Option<&Value>) -> Result<Resource> {
        // Names the organization if that is what is missing.
        self.has_operations()?;
        let mut document = resource("workspaces", json!({"name": name}));
        if let Some(tags) = tags {
            document["data"]["relationships"]["tags"] = tags.clone();
        }
        if let Some(project) = project {
            let id = match self.project(project)? {
                Some(id) => id,
                None => self.add("projects", project, &resource("projects", json!({"name": project})))?.id,
            };
            document["data"]["relationships"]["project"] = json!({"data": {"type": "projects", "id": id}});
        }
        let workspace = self.add("workspaces", name, &document)?;
        // A service that does not offer this version refuses, and keeps its own.
        let version = resource("workspaces", json!({"terraform-version": TERRAFORM_VERSION}));
        let action = format!("set the version of {}", self.place(name));
        self.api.change(action, Method::PATCH, &["workspaces", &workspace.id], &version)?;
        Ok(workspace)
    }

    fn add(&mut self, collection: &str, name: &str, document: &Value) -> Result<Resource> {
        let (action, path) =
            (format!("create {}", self.place(name)), ["organizations", &self.name, collection]);
        Ok(self.api.change(action, Method::POST, &path, document)?.json::<Document>()?.data)
    }

    fn list(&mut self, collection: &str, filters: &[(&str, &str)]) -> Result<Vec<Resource>> {
        let (mut found, mut number) = (Vec::new(), 1);
        loop {
            let mut request = self.api.request(Method::GET, &["organizations", &self.name, collection])?;
            let paging = [("page[size]", "100"), ("page[number]", &number.to_string())];
            request.url = with_query(request.url, filters.iter().copied().chain(paging));
            let action = format!("list the {collection} of {} at {}", self.name, self.api.host);
            let page: Document<Vec<Resource>> = self.api.send(action, &request, &|| true)?.json()?;
            found.extend(page.data);
            match page.meta["pagination"]["next-page"].as_u64() {
                Some(next) if next > number => number = next,
                _ => return Ok(found),
            }
        }
    }
}
