//! Warns of cloud credentials that are set here and do not travel with a run.

use std::collections::BTreeMap;

use nigari_coordinator::Job;
use nigari_value::Diagnostic;

/// The variables that choose who a provider, a backend or a cloud's command line acts as, and where.
const CHOOSE_AN_ACCOUNT: &[&str] = &[
    "ALICLOUD_ACCESS_KEY",
    "ARM_ACCESS_KEY",
    "ARM_CLIENT_CERTIFICATE",
    "ARM_CLIENT_CERTIFICATE_PATH",
    "ARM_CLIENT_ID",
    "ARM_CLIENT_SECRET",
    "ARM_OIDC_TOKEN",
    "ARM_OIDC_TOKEN_FILE_PATH",
    "ARM_SAS_TOKEN",
    "ARM_SUBSCRIPTION_ID",
    "ARM_TENANT_ID",
    "AWS_ACCESS_KEY_ID",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_DEFAULT_PROFILE",
    "AWS_PROFILE",
    "AWS_ROLE_ARN",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_CLIENT_ID",
    "AZURE_CLIENT_SECRET",
    "AZURE_SUBSCRIPTION_ID",
    "AZURE_TENANT_ID",
    "CLOUDFLARE_API_KEY",
    "CLOUDFLARE_API_TOKEN",
    "CLOUDSDK_AUTH_ACCESS_TOKEN",
    "CLOUDSDK_CORE_PROJECT",
    "CONSUL_HTTP_TOKEN",
    "DIGITALOCEAN_TOKEN",
    "GCLOUD_KEYFILE_JSON",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_BACKEND_CREDENTIALS",
    "GOOGLE_CLOUD_KEYFILE_JSON",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CREDENTIALS",
    "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT",
    "GOOGLE_OAUTH_ACCESS_TOKEN",
    "GOOGLE_PROJECT",
    "HCLOUD_TOKEN",
    "KUBECONFIG",
    "KUBE_CONFIG_PATH",
    "KUBE_TOKEN",
    "OS_CLOUD",
    "OS_PASSWORD",
    "VAULT_TOKEN",
];
const KUBERNETES: &[&str] = &["helm", "kubectl", "kubernetes"];
/// The same, but often set for other tools, so they count only with these providers or these backends. A backend's
/// region and context travel as its arguments.
const CHOOSE_FOR_SOME: &[(&str, &[&str], &[&str])] = &[
    ("ARM_USE_MSI", &["azapi", "azuread", "azurerm"], &["azurerm"]),
    ("AWS_DEFAULT_REGION", &["aws", "awscc"], &[]),
    ("AWS_REGION", &["aws", "awscc"], &[]),
    ("CLOUDSDK_CONFIG", &["google", "google-beta"], &[]),
    ("DD_API_KEY", &["datadog"], &[]),
    ("GITHUB_TOKEN", &["github"], &[]),
    ("KUBE_CONFIG_PATHS", KUBERNETES, &["kubernetes"]),
    ("KUBE_CTX", KUBERNETES, &[]),
    ("KUBE_HOST", KUBERNETES, &["kubernetes"]),
    ("LINODE_TOKEN", &["linode"], &[]),
    ("NOMAD_TOKEN", &["nomad"], &[]),
    ("OS_APPLICATION_CREDENTIAL_SECRET", &["openstack"], &[]),
    ("OS_USERNAME", &["openstack"], &[]),
    ("PGPASSWORD", &["postgresql"], &["pg"]),
    ("PG_CONN_STR", &[], &["pg"]),
    ("SCW_SECRET_KEY", &["scaleway"], &[]),
    ("TFE_TOKEN", &["tfe"], &[]),
    ("TF_HTTP_PASSWORD", &[], &["http"]),
];
/// Those that name a file. It is no choice of an account to have one of the first two set.
const NAME_A_FILE: [&str; 7] = [
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "ARM_CLIENT_CERTIFICATE_PATH",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
    "KUBE_CONFIG_PATH",
];

/// `is_decided` tells whether the user has said what becomes of a variable.
pub fn left_behind(
    job: &Job,
    passed: &BTreeMap<String, String>,
    include: &[std::path::PathBuf],
    is_decided: impl Fn(&str) -> bool,
) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    if !may_log_in(job) {
        return warnings;
    }
    let file_of =
        |name: &str| crate::context::variable(name).map(|path| job.dir.join(path)).filter(|it| it.is_file());
    let used = CHOOSE_FOR_SOME.iter().filter(|(_, providers, backends)| {
        job.inputs.plugins.iter().any(|plugin| providers.contains(&plugin.source.name.as_str()))
            || backends.iter().any(|kind| opens_state_in(job, kind))
    });
    let set = CHOOSE_AN_ACCOUNT
        .iter()
        .copied()
        .chain(used.map(|(name, ..)| *name))
        .filter(|name| crate::context::variable(name).is_some());
    let files = NAME_A_FILE.into_iter().take(2).filter(|name| file_of(name).is_some());
    let names = set.chain(files).filter(|name| !is_decided(name)).collect::<Vec<_>>();
    if let Some(first) = names.first() {
        let detail = format!(
            "Set here, and not sent: {}. The workers and the coordinator use their own credentials, which may be \
             another account's.\n\n-pass-env={} sends them with this run. -pass-env='!{}' says that they are meant \
             to stay; NIGARI_PASS_ENV takes the same.",
            names.join(", "),
            names.join(","),
            first.split_once('_').map_or((*first).to_owned(), |(family, _)| format!("{family}_*")),
        );
        warnings.push(Diagnostic::warning("This machine's credentials do not travel to the cluster", detail));
    }
    let is_sent = |file: &std::path::Path| {
        include.iter().chain([&job.dir]).any(|top| file.starts_with(job.dir.join(top)))
    };
    for name in NAME_A_FILE.into_iter().filter(|name| passed.contains_key(*name)) {
        if let Some(file) = file_of(name).filter(|file| !is_sent(file)) {
            let detail = format!(
                "{name} is sent, but not the file {0} that it names, so the workers read their own. \
                 -include={0} sends it, and Redis then holds it until the run ends.",
                file.display()
            );
            warnings
                .push(Diagnostic::warning("A file of credentials does not travel to the cluster", detail));
        }
    }
    warnings
}

fn opens_state_in(job: &Job, backend: &str) -> bool {
    let quoted = format!("\"{backend}\"");
    let reads_one = |text: &str| {
        text.contains("terraform_remote_state")
            && text.lines().any(|line| line.contains("backend") && line.contains(&quoted))
    };
    job.state.backend.kind.as_str() == backend || job.inputs.snapshot.texts().any(reads_one)
}

fn may_log_in(job: &Job) -> bool {
    let reaches_out = |text: &str| text.contains("local-exec") || text.contains("terraform_remote_state");
    !job.state.is_local()
        || job.inputs.plugins.iter().any(|plugin| !plugin.traits().no_remote_objects)
        || job.inputs.snapshot.texts().any(reaches_out)
}
