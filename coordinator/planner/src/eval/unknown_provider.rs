//! A provider that fails while its configuration is not all known yet, as when it logs in to what the plan creates.

use nigari_graph::{DeferralReason, Outcome, ProviderId, Response};
use nigari_value::Value;

use super::{Evaluator, Phase};

const ADVICE: &str = "\n\nSome of this provider's configuration is known only after an apply. `nigari apply -converge` \
                      applies that part first, and then plans the rest.";

impl Evaluator<'_> {
    /// Turns such a failure into a deferral if that is allowed. If it has another cause, a later round shows it.
    pub(super) fn excuse(&self, mut response: Response, provider: Option<ProviderId>) -> Response {
        let is_unknown = |id| {
            let setup = self.has_setup(id).then(|| self.setup(id).ok()).flatten();
            setup.is_some_and(|setup| !setup.config.as_ref().is_none_or(Value::is_wholly_known))
        };
        let failed = matches!(response.outcome, Outcome::Failed | Outcome::ProviderFailed);
        if !(failed && self.settings.phase == Phase::Plan && provider.is_some_and(is_unknown)) {
            return response;
        }
        if self.settings.allow_deferral {
            return Response::new(Outcome::Deferred(DeferralReason::ProviderConfigUnknown));
        }
        for error in response.diagnostics.iter_mut().filter(|diagnostic| diagnostic.is_error()) {
            error.detail = format!("{}{ADVICE}", error.detail.trim_end()).trim_start().to_owned();
        }
        response
    }
}
