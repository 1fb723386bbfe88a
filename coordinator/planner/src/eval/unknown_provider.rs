//! A provider that fails while its configuration is not all known yet, as when it logs in to what the plan creates,
//! or while it waits for another root.

use nigari_graph::{DeferralReason, Outcome, ProviderId, Response};
use nigari_value::{Severity, Value};

use super::{Evaluator, Phase};

const ADVICE: &str = "\n\nSome of this provider's configuration is known only after an apply. `nigari apply -converge` \
                      applies that part first, and then plans the rest.";
const EARLY: &str =
    "\n\nThis provider may need what another root is still to make, so its objects are deferred.";

impl Evaluator<'_> {
    /// Turns such a failure into a deferral if that is allowed. If it has another cause, a later round shows it.
    pub(super) fn excuse(&self, mut response: Response, provider: Option<ProviderId>) -> Response {
        if matches!(response.outcome, Outcome::ProviderFailed) && provider.is_some_and(|id| self.is_early(id))
        {
            explain_errors(&mut response, EARLY, Severity::Warning);
            return Response { outcome: Outcome::Deferred(DeferralReason::DeferredPrerequisite), ..response };
        }
        let is_unknown = |id| self.has_setup(id) && self.has_unknown_config(id);
        let failed = matches!(response.outcome, Outcome::Failed | Outcome::ProviderFailed);
        if !(failed && self.settings.phase == Phase::Plan && provider.is_some_and(is_unknown)) {
            return response;
        }
        if self.settings.allow_deferral {
            return Response::new(Outcome::Deferred(DeferralReason::ProviderConfigUnknown));
        }
        explain_errors(&mut response, ADVICE, Severity::Error);
        response
    }

    pub fn has_unknown_config(&self, provider: ProviderId) -> bool {
        self.setup(provider).is_ok_and(|setup| !setup.config.as_ref().is_none_or(Value::is_wholly_known))
    }

    fn is_early(&self, provider: ProviderId) -> bool {
        let addr = self.program.providers.instances.get(provider.index());
        addr.is_some_and(|addr| self.early_providers.borrow().contains(&addr.config))
    }
}

fn explain_errors(response: &mut Response, advice: &str, severity: Severity) {
    for error in response.diagnostics.iter_mut().filter(|diagnostic| diagnostic.is_error()) {
        error.severity = severity;
        error.detail = format!("{}{advice}", error.detail.trim_end()).trim_start().to_owned();
    }
}
