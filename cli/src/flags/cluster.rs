//! How to reach a cluster.

use std::io::{Write, stderr};

use clap::Args;
use nigari_client::Client;
use nigari_proto::cluster::Coordinators;

use crate::context::variable;
use crate::error::{Error, OrFail, Result};

/// The default takes all from the environment.
#[derive(Args, Clone, Default)]
pub struct ClusterFlags {
    /// The cluster's coordinators (also NIGARI_COORDINATOR). The token comes from NIGARI_TOKEN, and a
    /// certificate authority of your own from the PEM file that NIGARI_CA names
    #[arg(long, value_name = "URL[,URL]")]
    coordinator: Option<String>,
}

impl ClusterFlags {
    /// An empty flag turns off the cluster that the environment names.
    fn urls(&self) -> Option<String> {
        self.coordinator.clone().or_else(|| variable("NIGARI_COORDINATOR")).filter(|urls| !urls.is_empty())
    }

    pub fn is_named(&self) -> bool {
        self.urls().is_some()
    }

    pub fn coordinators(&self) -> Result<Coordinators> {
        let needs = |what| Error::new("No cluster to use", format!("This needs {what}."));
        let urls = self.urls().ok_or_else(|| needs("-coordinator=URL or NIGARI_COORDINATOR"))?;
        let token = variable("NIGARI_TOKEN").ok_or_else(|| needs("the cluster's token in NIGARI_TOKEN"))?;
        let read = |path: String| {
            std::fs::read(&path).or_fail(format_args!("Cannot read {path}, which NIGARI_CA names"))
        };
        let authority = variable("NIGARI_CA").map(read).transpose()?;
        let proxies = nigari_http::Proxies::default();
        Coordinators::new(&urls, &token, authority.as_deref())
            .and_then(|direct| direct.with_proxies(|url| proxies.for_url(&url.parse().ok()?)))
            .or_fail("Invalid coordinator")
    }

    pub fn client(&self) -> Result<Client> {
        Ok(Client::new(self.coordinators()?)?.telling(|text| drop(writeln!(stderr(), "{text}"))))
    }

    /// `None` if no cluster is named.
    pub fn client_if_any(&self) -> Result<Option<Client>> {
        self.urls().map(|_| self.client()).transpose()
    }
}
