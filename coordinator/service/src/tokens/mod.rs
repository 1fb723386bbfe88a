//! Who may call a coordinator, and for what.

mod file;
mod grpc;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use nigari_proto::cluster::Digest;
use serde::Deserialize;
use tokio::sync::watch;

pub use self::file::TokenFile;
use crate::reload;

/// The name of a token of the environment that has several roles. One with a single role is named after that.
const SHARED: &str = "shared";

/// Each of the first three may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Lists runs and workers, and sees no values.
    Viewer,
    /// Reads plans, whose sensitive values are hidden, and approves and cancels runs.
    Approver,
    /// Starts and follows runs, and so runs code on the workers.
    Submitter,
    Worker,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Viewer, Self::Approver, Self::Submitter, Self::Worker];

    pub fn word(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Approver => "approver",
            Self::Submitter => "submitter",
            Self::Worker => "worker",
        }
    }

    fn includes(self, other: Self) -> bool {
        self == other || (self != Self::Worker && other < self)
    }

    fn owner(self) -> &'static str {
        match self {
            Self::Viewer => "a viewer's",
            Self::Approver => "an approver's or a submitter's",
            Self::Submitter => "a submitter's",
            Self::Worker => "a worker's",
        }
    }
}

/// The tokens that the environment gives, for all pools and as long as the process lives.
pub type RoleTokens = Vec<(Role, String)>;

/// What one token allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub name: String,
    pub roles: BTreeSet<Role>,
    /// `None` for all.
    pub pools: Option<BTreeSet<String>>,
}

/// By the token's checksum, so that the time of a look-up tells nothing of any token.
type Grants = HashMap<Digest, Arc<Grant>>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denied {
    #[error("the token is wrong or has been revoked; check NIGARI_TOKEN")]
    Unknown,
    #[error("this needs {} token", .0.owner())]
    Role(Role),
    #[error("the token {name:?} is not for the pool {pool:?}; give -pool, with one of: {allowed}")]
    Pool { name: String, pool: String, allowed: String },
}

/// The tokens that are valid now.
#[derive(Clone)]
pub struct Tokens(watch::Sender<Grants>);

impl Tokens {
    /// Follows the changes of `file` for as long as the process lives.
    pub fn open(of_roles: &RoleTokens, file: Option<PathBuf>) -> Result<Self, String> {
        let mut fixed = Grants::new();
        for (_, token) in of_roles {
            let same = of_roles.iter().filter(|(_, other)| other == token);
            let roles: BTreeSet<_> = same.map(|(role, _)| *role).collect();
            let name = roles.first().filter(|_| roles.len() == 1).map_or(SHARED, |role| role.word());
            fixed.insert(
                Digest::of(token.as_bytes()),
                Arc::new(Grant { name: name.into(), roles, pools: None }),
            );
        }
        let tokens = Self(watch::Sender::new(fixed.clone()));
        if let Some(path) = file {
            let current = tokens.0.clone();
            reload::follow("tokens", [path.clone()], move |[content]| {
                let mut grants = fixed.clone();
                for (digest, grant) in TokenFile::parse(&path, content)?.grants {
                    if grants.insert(digest, grant.clone()).is_some() {
                        let (path, name) = (path.display(), &grant.name);
                        return Err(format!(
                            "{path}: the environment has the token of {name:?} too, for all pools"
                        ));
                    }
                }
                current.send_replace(grants);
                Ok(())
            })?;
        }
        Ok(tokens)
    }

    /// Whose is the value of an `Authorization` header?
    pub fn identify(&self, authorization: &str) -> Result<Caller, Denied> {
        let token = authorization.strip_prefix("Bearer ").filter(|token| !token.is_empty());
        let digest = Digest::of(token.ok_or(Denied::Unknown)?.as_bytes());
        let grant = self.0.borrow().get(&digest).cloned().ok_or(Denied::Unknown)?;
        Ok(Caller { grant, digest, tokens: self.clone() })
    }
}

/// One who has shown a valid token.
#[derive(Clone)]
pub struct Caller {
    grant: Arc<Grant>,
    digest: Digest,
    tokens: Tokens,
}

impl Caller {
    pub fn name(&self) -> &str {
        &self.grant.name
    }

    pub fn is(&self, role: Role) -> bool {
        self.grant.roles.iter().any(|own| own.includes(role))
    }

    pub fn require(&self, role: Role) -> Result<(), Denied> {
        self.is(role).then_some(()).ok_or(Denied::Role(role))
    }

    /// Whether the pool's runs and workers exist for it.
    pub fn sees(&self, pool: &str) -> bool {
        self.grant.pools.as_ref().is_none_or(|pools| pools.contains(pool))
    }

    pub fn require_pool(&self, pool: &str) -> Result<(), Denied> {
        self.sees(pool).then_some(()).ok_or_else(|| Denied::Pool {
            name: self.name().to_owned(),
            pool: pool.to_owned(),
            allowed: self.grant.pools.iter().flatten().cloned().collect::<Vec<_>>().join(", "),
        })
    }

    /// Resolves when its token is revoked, or allows something else than it did.
    pub fn lapsed(&self) -> impl Future<Output = ()> + Send + use<> {
        let Self { grant, digest, tokens } = self.clone();
        async move {
            tokens.0.subscribe().wait_for(|now| now.get(&digest) != Some(&grant)).await.ok();
        }
    }
}
