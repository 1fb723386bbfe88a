//! All that nigari assumes of particular providers. One without traits is treated just as OpenTofu treats it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use nigari_config::Registry;
use nigari_value::addr::ProviderSource;
use serde::{Deserialize, Serialize};

/// What is known of one provider. The default assumes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traits {
    /// It logs in nowhere, starts no program, and leaves nothing behind but what it returns.
    pub no_remote_objects: bool,
    /// It may log in again, and any of its processes reads and plans alike.
    pub reads_may_spread: bool,
    /// Neither it nor what it starts minds the variables that turn its unread logs off.
    pub quiet_logs: bool,
    /// The only environment variables that its schema depends on. A last `*` stands for any text.
    pub schema_depends_on: Option<Vec<String>>,
    /// It reads or writes the run's files.
    pub writes_files: bool,
    /// A validation or a plan follows from its request and the provider's settings alone.
    pub plans_are_pure: bool,
    /// The resource types of which that is not true.
    pub impure_types: Vec<String>,
    /// All of the environment that is a setting: variables, as above, and files that begin with `~/`.
    pub plans_depend_on: Option<Vec<String>>,
}

/// Providers' traits by source address.
#[derive(Clone, Debug, Default)]
pub struct TraitTable(BTreeMap<ProviderSource, Traits>);

/// They read the clock.
const CLOCK_TYPES: [&str; 3] = ["time_rotating", "tls_locally_signed_cert", "tls_self_signed_cert"];
/// The first reads the clock, and the second asks for the versions of its launch template.
const IMPURE_AWS_TYPES: [&str; 2] = ["aws_acm_certificate", "aws_instance"];
/// No credentials are among them, since every job may have others.
const AWS_SETTINGS: [&str; 10] = [
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_ROLE_ARN",
    "AWS_ENDPOINT_URL*",
    "AWS_USE_*",
    "AWS_CONFIG_FILE",
    "~/.aws/config",
    "TF_AWS_*",
];

static BUILT_IN: LazyLock<TraitTable> = LazyLock::new(|| {
    let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
    let variables = |patterns: &[&str]| Some(owned(patterns));
    let pure = |impure: &[&str], settings: &[&str], rest: Traits| Traits {
        plans_are_pure: true,
        impure_types: owned(impure),
        plans_depend_on: variables(settings),
        ..rest
    };
    let quiet = Traits { quiet_logs: true, schema_depends_on: variables(&[]), ..Traits::NONE };
    let offline = Traits { no_remote_objects: true, ..quiet.clone() };
    let on_files = Traits { writes_files: true, ..quiet.clone() };
    let cloud =
        |patterns| Traits { reads_may_spread: true, schema_depends_on: variables(patterns), ..quiet.clone() };
    let rows: [(&[&str], Traits); 6] = [
        (&["null", "random", "tls", "time"], pure(&CLOCK_TYPES, &[], offline)),
        (&["local", "archive"], on_files.clone()),
        (&["external"], Traits { quiet_logs: false, ..on_files }),
        (&["aws"], pure(&IMPURE_AWS_TYPES, &AWS_SETTINGS, cloud(&["TF_AWS_*"]))),
        (&["google", "google-beta"], cloud(&["GOOGLE_*", "GCLOUD_*", "CLOUDSDK_*"])),
        (&["azurerm"], cloud(&["ARM_*"])),
    ];
    let publishers = [
        (Registry::OpenTofu, "hashicorp"),
        (Registry::OpenTofu, "opentofu"),
        (Registry::Terraform, "hashicorp"),
    ];
    let mut table = TraitTable::default();
    for (names, traits) in rows {
        for (&name, (registry, namespace)) in names.iter().flat_map(|name| publishers.map(|by| (name, by))) {
            let source = ProviderSource {
                host: registry.host().into(),
                namespace: namespace.into(),
                name: name.into(),
            };
            table.set(source, traits.clone());
        }
    }
    table
});

impl Traits {
    pub const NONE: Self = Self {
        no_remote_objects: false,
        reads_may_spread: false,
        quiet_logs: false,
        schema_depends_on: None,
        writes_files: false,
        plans_are_pure: false,
        impure_types: Vec::new(),
        plans_depend_on: None,
    };

    /// Whether an instance may have another process beside or after its first.
    pub fn allow_more_processes(&self) -> bool {
        self.no_remote_objects || self.reads_may_spread
    }

    pub fn schema_may_depend_on(&self, variable: &str) -> bool {
        is_among(variable, self.schema_depends_on.as_deref())
    }

    pub fn plans_may_depend_on(&self, variable: &str) -> bool {
        is_among(variable, self.plans_depend_on.as_deref())
    }

    pub fn is_impure(&self, kind: &str) -> bool {
        self.impure_types.iter().any(|impure| impure == kind)
    }
}

/// Without patterns, every variable is.
fn is_among(variable: &str, patterns: Option<&[String]>) -> bool {
    let matches = |pattern: &String| {
        pattern.strip_suffix('*').map_or(pattern == variable, |start| variable.starts_with(start))
    };
    patterns.is_none_or(|patterns| patterns.iter().any(matches))
}

impl TraitTable {
    pub fn built_in() -> &'static Self {
        &BUILT_IN
    }

    pub fn set(&mut self, source: ProviderSource, traits: Traits) {
        self.0.insert(source, traits);
    }

    /// The built-in provider is nigari's own code, so no table changes its traits.
    pub fn of(&self, source: &ProviderSource) -> &Traits {
        static OWN: LazyLock<Traits> = LazyLock::new(|| Traits { no_remote_objects: true, ..Traits::NONE });
        static NONE: Traits = Traits::NONE;
        if source.is_builtin() { &OWN } else { self.0.get(source).unwrap_or(&NONE) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn traits(source: &str) -> &'static Traits {
        TraitTable::built_in().of(&source.parse().unwrap())
    }

    #[test]
    fn a_name_alone_earns_nothing() {
        assert!(traits("hashicorp/null").no_remote_objects);
        assert!(traits("registry.terraform.io/hashicorp/local").writes_files);
        for stranger in ["example/null", "example.test/hashicorp/null", "registry.terraform.io/opentofu/aws"]
        {
            assert_eq!(traits(stranger), &Traits::NONE, "{stranger}");
        }
    }

    #[test]
    fn a_schema_depends_on_every_variable_unless_the_table_names_some() {
        assert!(traits("example/thing").schema_may_depend_on("PATH"));
        assert!(traits("hashicorp/azurerm").schema_may_depend_on("ARM_FIVEPOINTZERO_BETA"));
        assert!(!traits("hashicorp/azurerm").schema_may_depend_on("PATH"));
    }
}
