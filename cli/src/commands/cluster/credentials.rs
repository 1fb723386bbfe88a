//! `nigari cluster credentials`: the tokens and certificates of a new cluster.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

use crate::context::Context;
use crate::error::{OrFail, Result};

const YEARS_VALID: i32 = 10;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make; it must not exist
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The coordinators' names or addresses; localhost and 127.0.0.1 are always added
    #[arg(long, value_name = "NAME[,NAME]", value_delimiter = ',')]
    hosts: Vec<String>,
}

pub fn run(Args { out, mut hosts }: Args, context: &Context) -> Result {
    hosts.extend(["localhost", "127.0.0.1"].map(String::from));
    let [authority, certificate, key] = certify(hosts).or_fail("Cannot make the certificates")?;
    let [worker, submitter, viewer, redis] = [(); 4].map(|()| random_secret());
    let coordinator = format!(
        "NIGARI_WORKER_TOKEN={worker}\nNIGARI_SUBMITTER_TOKEN={submitter}\nNIGARI_VIEWER_TOKEN={viewer}\n\
         NIGARI_REDIS_KEY={redis}\n"
    );
    // The folder keeps others out. A container that mounts one of the PEM files reads it as another user.
    let files = [
        ("ca.pem", authority, 0o644),
        ("cert.pem", certificate, 0o644),
        ("key.pem", key, 0o644),
        ("coordinator.env", coordinator, 0o600),
        ("worker.env", format!("NIGARI_TOKEN={worker}\n"), 0o600),
        ("submitter.env", format!("NIGARI_TOKEN={submitter}\n"), 0o600),
        ("viewer.env", format!("NIGARI_TOKEN={viewer}\n"), 0o600),
    ];
    DirBuilder::new().mode(0o700).create(&out).or_fail(format_args!("Cannot make {}", out.display()))?;
    for (name, text, mode) in files {
        let path = out.join(name);
        fs::write(&path, text)
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(mode)))
            .or_fail(format_args!("Cannot write {}", path.display()))?;
    }
    context.ui.line(format_args!("The certificates and each role's token are in {}.", out.display()));
    Ok(())
}

pub(super) fn random_secret() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// An authority, a certificate and its key, in PEM. The authority's key is dropped, so it signs nothing else.
fn certify(hosts: Vec<String>) -> std::result::Result<[String; 3], rcgen::Error> {
    let year = i32::from(jiff::ZonedDateTime::now().year());
    let named = |name: &str, hosts: Vec<String>| {
        CertificateParams::new(hosts).map(|mut params| {
            params.distinguished_name.push(DnType::CommonName, name);
            params.not_before = rcgen::date_time_ymd(year - 1, 1, 1);
            params.not_after = rcgen::date_time_ymd(year + YEARS_VALID, 12, 31);
            params
        })
    };
    let mut authority = named("nigari cluster authority", Vec::new())?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let (mut server, key) = (named("nigari coordinator", hosts)?, KeyPair::generate()?);
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    server.use_authority_key_identifier_extension = true;
    Ok([authority.pem(), server.signed_by(&key, &authority)?.pem(), key.serialize_pem()])
}
