//! OpenTofu's environment variables that nigari does not follow. A shared environment may set them, so they only warn.

use crate::context::variable;
use crate::ui::Ui;

/// Each with what happens instead.
const UNSUPPORTED: [(&str, &str); 6] = [
    (
        "OPENTOFU_STATEFILE_PROVIDER_ADDRESS_TRANSLATION",
        "The lock file decides which registry's providers serve a state.",
    ),
    ("OPENTOFU_USER_AGENT", "nigari's requests name nigari."),
    ("TF_TEMPLATE_RECURSION_DEPTH", "Templates nest up to 1,024 deep."),
    ("TF_WARN_OUTPUT_ERRORS", "An error in an output is an error."),
    ("TOFU_CPU_PROFILE", "No profile is written."),
    ("TOFU_X_EXPERIMENTAL_RUNTIME", "nigari has one engine."),
];

pub fn warn_of_unsupported(ui: &Ui) {
    for (name, instead) in UNSUPPORTED.into_iter().filter(|(name, _)| variable(name).is_some()) {
        ui.warn(format!("{name} is not supported"), instead);
    }
}
