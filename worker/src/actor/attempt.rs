//! One attempt, between its two records in the outbox.

use std::rc::Rc;

use nigari_graph::{Attempt, Call, ProviderSetup, Response};
use nigari_proto::cluster::Completion;
use nigari_value::Diagnostic;

use crate::cluster::Outbox;
use crate::plugin::Instance;
use crate::run::Run;

/// Runs an attempt. With an outbox, it is on disk as accepted before it starts, and as finished before anybody hears.
pub async fn execute(
    run: &Run,
    attempt: Attempt,
    instance: Option<Rc<Instance>>,
    call: &Call,
    outbox: Option<Outbox>,
    print: impl Fn(String) + 'static,
) -> Completion {
    // To say "I never got it" of a change that leaves nothing behind only has it repeated, which is safe.
    let repeatable = matches!(call, Call::Apply(_))
        && instance
            .as_ref()
            .is_some_and(|instance| !ProviderSetup::has_remote_objects(&instance.setup.addr.config.source));
    if let Some(outbox) = outbox.as_ref().filter(|_| !repeatable)
        && let Err(error) = outbox.accept(attempt).await
    {
        return refusal(attempt, format!("It cannot write to its data directory: {error}."));
    }
    let (response, files) = run.execute(instance.as_deref(), call, print).await;
    tracing::debug!(succeeded = response.succeeded(), "finished");
    let completion = Completion { attempt, response, files };
    if let Some(outbox) = outbox
        && let Err(error) = outbox.finish(&completion).await
    {
        tracing::error!(%error, "cannot write a result to the outbox; it is held in memory only");
    }
    completion
}

pub fn refusal(attempt: Attempt, why: String) -> Completion {
    let response = Response::failure(Diagnostic::error("The worker did not start this operation", why));
    Completion { attempt, response, files: Vec::new() }
}
