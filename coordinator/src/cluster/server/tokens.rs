//! Who may call a coordinator, and for what.

use nigari_proto::cluster::{Digest, VERSION, VERSION_HEADER};
use subtle::ConstantTimeEq;
use tonic::Status;
use tonic::metadata::MetadataMap;

/// The token of each role. A role without one is closed.
#[derive(Clone, Default)]
pub struct Tokens {
    pub worker: Option<String>,
    /// It may run code on the workers, and do all that a viewer may.
    pub submitter: Option<String>,
    pub viewer: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Worker,
    Submitter,
    Viewer,
}

impl Tokens {
    /// Lets a call through if it has the role's token and speaks this version of the protocol.
    pub(super) fn admit(&self, headers: &MetadataMap, role: Role) -> Result<(), Status> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        self.authorize(header("authorization"), role)?;
        match header(VERSION_HEADER) {
            VERSION => Ok(()),
            other => Err(Status::failed_precondition(format!(
                "the coordinator speaks version {VERSION} of the cluster protocol and the caller version {other:?}; run \
                 the same nigari on both"
            ))),
        }
    }

    /// Checks the value of an `Authorization` header.
    pub(super) fn authorize(&self, authorization: &str, role: Role) -> Result<(), Status> {
        let given = authorization.strip_prefix("Bearer ").unwrap_or_default();
        let is = |token: &Option<String>| {
            // Checksums are compared, so that not even a token's length shows in the time taken.
            let same =
                |token: &String| Digest::of(token.as_bytes()).0.ct_eq(&Digest::of(given.as_bytes()).0).into();
            !given.is_empty() && token.as_ref().is_some_and(same)
        };
        let (worker, submitter, viewer) = (is(&self.worker), is(&self.submitter), is(&self.viewer));
        let (allowed, name) = match role {
            Role::Worker => (worker, "worker"),
            Role::Submitter => (submitter, "submitter"),
            Role::Viewer => (viewer || submitter, "viewer"),
        };
        if allowed {
            Ok(())
        } else if worker || submitter || viewer {
            Err(Status::permission_denied(format!("this needs a {name}'s token")))
        } else {
            Err(Status::unauthenticated("the token is wrong; check NIGARI_TOKEN"))
        }
    }
}

#[cfg(test)]
mod tests {
    use tonic::Code;

    use super::*;

    fn outcome(token: &str, version: &str, role: Role) -> Code {
        let tokens =
            Tokens { worker: Some("w".into()), submitter: Some("s".into()), viewer: Some("v".into()) };
        let mut headers = MetadataMap::new();
        headers.insert("authorization", format!("Bearer {token}").parse().unwrap());
        headers.insert(VERSION_HEADER, version.parse().unwrap());
        tokens.admit(&headers, role).map_or_else(|status| status.code(), |()| Code::Ok)
    }

    #[test]
    fn each_token_opens_only_its_role() {
        let row =
            |token| [Role::Worker, Role::Submitter, Role::Viewer].map(|role| outcome(token, VERSION, role));
        assert_eq!(row("w"), [Code::Ok, Code::PermissionDenied, Code::PermissionDenied]);
        assert_eq!(row("s"), [Code::PermissionDenied, Code::Ok, Code::Ok]);
        assert_eq!(row("v"), [Code::PermissionDenied, Code::PermissionDenied, Code::Ok]);
        assert_eq!(row("x"), [Code::Unauthenticated; 3]);
        assert_eq!(row(""), [Code::Unauthenticated; 3]);
    }

    #[test]
    fn another_version_is_refused() {
        assert_eq!(outcome("w", "0", Role::Worker), Code::FailedPrecondition);
    }
}
