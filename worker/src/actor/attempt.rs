//! One attempt, between its two records in the outbox.

use std::rc::Rc;

use actix::Addr;
use nigari_graph::{Attempt, Call, Outcome, Response};
use nigari_proto::cluster::Completion;
use nigari_value::Diagnostic;

use super::{Event, Worker};
use crate::cluster::Outbox;
use crate::plugin::Instance;
use crate::run::Run;

/// With an outbox, the attempt is on disk as accepted before it starts, and as finished before anybody hears.
pub async fn execute(
    worker: Addr<Worker>,
    run: &Run,
    attempt: Attempt,
    instance: Option<Rc<Instance>>,
    call: &Call,
    outbox: Option<Outbox>,
) {
    let traits = instance.as_ref().map(|instance| instance.setup.traits());
    // To say "I never got it" of a change that leaves nothing behind only has it repeated, which is safe.
    let repeatable = matches!(call, Call::Apply(_)) && traits.is_some_and(|traits| traits.no_remote_objects);
    if let Some(outbox) = outbox.as_ref().filter(|_| !repeatable)
        && let Err(error) = outbox.accept(attempt).await
    {
        let mut declined = refusal(attempt, format!("It cannot write to its data directory: {error}."));
        declined.response.outcome = Outcome::Declined;
        return worker.do_send(Event::Finished(declined));
    }
    let printer = worker.clone();
    let response = run
        .execute(instance.as_ref(), call, move |line| printer.do_send(Event::Printed(attempt, line)))
        .await;
    tracing::debug!(succeeded = response.succeeded(), "finished");
    let mut completion = Completion { attempt, response, files: Vec::new() };

    let _turn = run.add_files(traits, call, &mut completion).await;
    if let Some(outbox) = outbox
        && let Err(error) = outbox.finish(&completion, run.is_encrypted).await
    {
        tracing::error!(%error, "cannot write a result to the outbox; it is held in memory only");
    }
    worker.do_send(Event::Finished(completion));
}

pub fn refusal(attempt: Attempt, why: String) -> Completion {
    let response = Response::failure(Diagnostic::error("The worker did not start this operation", why));
    Completion { attempt, response, files: Vec::new() }
}
