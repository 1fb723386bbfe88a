//! A worker of the previous release. It finishes what it runs and delivers what it holds, and gets no new work: it
//! would pass over parts of today's calls, and keep an encrypted state's results in the clear.

use std::collections::BTreeSet;

use nigari_graph::{Attempt, Fence, Outcome, RunId, WorkerId};
use nigari_proto::cluster::{self as today, Closed, Completion, Digest};
use serde::{Deserialize, Serialize};

use super::Translation;

const UNFIT: &str = "it is a release behind the coordinator, and only delivers what it has; upgrade it";

#[derive(Deserialize)]
pub enum FromWorker {
    Hello {
        worker: WorkerId,
        name: String,
        pool: String,
        slots: u32,
        running: Vec<Attempt>,
        finished: Vec<Completion>,
    },
    Completed(Completion),
    Output {
        attempt: Attempt,
        line: String,
    },
    Draining,
}

#[derive(Serialize)]
pub enum ToWorker {
    Lead(Fence),
    Release(Vec<Attempt>),
    Stop(RunId),
    ClosePhase(RunId),
    CloseRun(RunId),
    Wanted(Digest),
    Drained,
}

#[derive(Default)]
pub struct Worker {
    /// The runs whose providers it has been told to stop.
    stopped: BTreeSet<RunId>,
}

impl Translation for Worker {
    type FromPeer = FromWorker;
    type ToPeer = ToWorker;
    type ToLeader = today::FromWorker;
    type FromLeader = today::ToWorker;

    fn hear(&mut self, message: FromWorker, batch: &mut Vec<today::FromWorker>) -> Result<(), Closed> {
        match message {
            FromWorker::Hello { worker, name, pool, slots, running, finished } => {
                let hello = today::Hello {
                    worker,
                    name,
                    pool,
                    slots,
                    running,
                    finished,
                    providers: Vec::new(),
                    homes: Vec::new(),
                    // Its id is that of its data directory, and of any copy.
                    predecessors: vec![worker],
                    witnessed: Vec::new(),
                };
                batch.extend([today::FromWorker::Hello(hello), today::FromWorker::Unfit(UNFIT.into())]);
            }
            FromWorker::Completed(mut completion) => {
                let Completion { attempt, response, .. } = &mut completion;
                // A provider that was stopped may have made the object, though it returns none.
                if self.stopped.contains(&attempt.run)
                    && attempt.task.is_change()
                    && matches!(response.outcome, Outcome::Failed)
                    && response.edits.is_empty()
                {
                    response.outcome = Outcome::Lost;
                }
                batch.push(today::FromWorker::Completed(completion));
            }
            FromWorker::Output { attempt, line } => batch.push(today::FromWorker::Output { attempt, line }),
            FromWorker::Draining => batch.push(today::FromWorker::Draining),
        }
        Ok(())
    }

    fn say(&mut self, message: today::ToWorker, batch: &mut Vec<ToWorker>) -> Result<(), Closed> {
        batch.push(match message {
            today::ToWorker::Lead(fence) => ToWorker::Lead(fence),
            today::ToWorker::Release(attempts) => ToWorker::Release(attempts),
            today::ToWorker::Stop(run) | today::ToWorker::Kill(run) => {
                self.stopped.insert(run);
                ToWorker::Stop(run)
            }
            today::ToWorker::ClosePhase(run) => ToWorker::ClosePhase(run),
            today::ToWorker::CloseRun(run) => ToWorker::CloseRun(run),
            today::ToWorker::Wanted(digest) => ToWorker::Wanted(digest),
            today::ToWorker::Drained => ToWorker::Drained,
            // It keeps every result until its release in any case.
            today::ToWorker::Keep(_) | today::ToWorker::Witness(..) => return Ok(()),
            // It dials again, and its hello has all that it holds.
            today::ToWorker::Resend(_) => return Err(Closed::Lost),
            today::ToWorker::OpenRun(_)
            | today::ToWorker::Provider { .. }
            | today::ToWorker::OpenProvider { .. }
            | today::ToWorker::CloseProvider { .. }
            | today::ToWorker::Files { .. }
            | today::ToWorker::Dispatch { .. } => {
                tracing::error!("work for a worker of the previous release was not sent");
                return Err(Closed::Lost);
            }
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use nigari_graph::{Call, Response};
    use nigari_value::Diagnostic;

    use super::super::tests::read;
    use super::*;

    fn hello() -> today::Hello {
        let mut batch = Vec::new();
        Worker::default().hear(read(include_bytes!("samples/hello.msgpack")), &mut batch).unwrap();
        let Ok([today::FromWorker::Hello(hello), today::FromWorker::Unfit(_)]) = <[_; 2]>::try_from(batch)
        else {
            panic!()
        };
        hello
    }

    #[test]
    fn a_hello_brings_its_results_and_says_that_its_id_is_shared() {
        let hello = hello();
        assert_eq!((hello.predecessors, hello.running.len()), (vec![hello.worker], 1));
        assert!(
            hello
                .finished
                .iter()
                .any(|result| result.response.succeeded() && !result.response.edits.is_empty())
        );
    }

    #[test]
    fn no_work_gets_through_and_a_result_to_keep_is_not_released() {
        let (attempt, mut worker, mut batch) = (hello().running[0], Worker::default(), Vec::new());
        worker.say(today::ToWorker::Keep(vec![attempt]), &mut batch).unwrap();
        let dispatch = today::ToWorker::Dispatch { attempt, provider: None, call: Call::Environment };
        assert!(worker.say(dispatch, &mut batch).is_err() && batch.is_empty());
    }

    #[test]
    fn a_change_that_fails_without_an_object_after_a_stop_is_lost() {
        let (attempt, mut worker) = (hello().running[0], Worker::default());
        let is_lost = |worker: &mut Worker| {
            let (response, mut batch) = (Response::failure(Diagnostic::error("cancelled", "")), Vec::new());
            worker
                .hear(FromWorker::Completed(Completion { attempt, response, files: Vec::new() }), &mut batch)
                .unwrap();
            matches!(&batch[..], [today::FromWorker::Completed(it)] if matches!(it.response.outcome, Outcome::Lost))
        };
        assert!(!is_lost(&mut worker));
        worker.say(today::ToWorker::Stop(attempt.run), &mut Vec::new()).unwrap();
        assert!(is_lost(&mut worker));
    }
}
