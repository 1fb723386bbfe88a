//! Drives a worker with an outbox as its leaders would, over links in memory.

use std::path::Path;
use std::sync::Arc;

use actix::Addr;
use nigari_graph::{Fence, OpId, ProvisionCall, Task};
use nigari_proto::cluster::{Coordinators, Hello, Link, Receiver, RunContext, Workspace};
use nigari_value::Value;

use super::*;

const RUN: RunId = RunId(1);
const ATTEMPT: Attempt =
    Attempt { run: RUN, fence: Fence(5), serial: 1, task: Task::Change { round: 0, operation: OpId(0) } };

fn start(folder: &Path) -> (Addr<Worker>, oneshot::Receiver<()>) {
    let (outbox, kept) = Outbox::open(&folder.join("outbox"), "secret").unwrap();
    let blobs =
        Blobs::open(Coordinators::new("http://127.0.0.1:1", "unused", None).unwrap(), folder).unwrap();
    let profile = Profile { id: kept.worker, name: "test".into(), pool: "default".into(), slots: 1 };
    let storage = Storage { outbox, blobs, inheritance: kept.inheritance };
    let (worker, ended) = Worker::new(profile, Pool::new(None, None), Some(storage));
    (worker.start(), ended)
}

async fn lead(worker: &Addr<Worker>, fence: u64) -> Result<(Hello, Receiver<FromWorker>), Closed> {
    let (near, mut far) = Link::<FromWorker, ToWorker>::pair();
    worker.do_send(Input::Disconnected);
    worker.do_send(Connected(near.sender));
    worker.send(Orders(vec![ToWorker::Lead(Fence(fence))])).await.unwrap()?;
    let FromWorker::Hello(hello) = far.receiver.recv().await?.remove(0) else { panic!("no hello") };
    Ok((hello, far.receiver))
}

/// Opens the run and dispatches a command that notes each time it runs, and ends once the file `go` exists.
async fn dispatch(worker: &Addr<Worker>, folder: &Path) {
    let context = RunContext {
        run: RUN,
        workspace: Workspace::InPlace(folder.into()),
        env: Vec::new(),
        max_providers: None,
        is_encrypted: false,
    };
    let call = Call::Provision(Box::new(ProvisionCall {
        addr: "terraform_data.a".parse().unwrap(),
        provisioner: "local-exec".into(),
        config: Value::object([("command", "echo ran >> log; until [ -e go ]; do sleep 0.01; done".into())]),
        connection: Value::NULL,
        continue_on_failure: false,
        on_success: Vec::new(),
    }));
    let orders = vec![
        ToWorker::OpenRun(Arc::new(context)),
        ToWorker::Dispatch { attempt: ATTEMPT, provider: None, call },
    ];
    worker.send(Orders(orders)).await.unwrap().unwrap();
}

async fn completion(from_worker: &mut Receiver<FromWorker>) -> Completion {
    loop {
        for message in from_worker.recv().await.unwrap() {
            if let FromWorker::Completed(completion) = message {
                return completion;
            }
        }
    }
}

#[test]
fn an_earlier_leader_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    actix::System::new().block_on(async {
        let (worker, _ended) = start(folder.path());
        assert!(lead(&worker, 5).await.is_ok());
        assert!(lead(&worker, 4).await.is_err());
        assert!(worker.send(Orders(vec![ToWorker::Release(Vec::new())])).await.unwrap().is_err());
        assert!(lead(&worker, 5).await.is_ok());
    });
}

#[test]
fn a_change_runs_once_and_is_held_across_leaders_until_it_is_released() {
    let folder = tempfile::tempdir().unwrap();
    actix::System::new().block_on(async {
        let (worker, mut ended) = start(folder.path());
        lead(&worker, 5).await.unwrap();
        dispatch(&worker, folder.path()).await;

        let (hello, mut from_worker) = lead(&worker, 6).await.unwrap();
        assert_eq!(hello.running, [ATTEMPT]);
        dispatch(&worker, folder.path()).await;
        std::fs::write(folder.path().join("go"), "").unwrap();
        assert!(completion(&mut from_worker).await.response.succeeded());

        worker.do_send(Input::Drain);
        let (hello, _from_worker) = lead(&worker, 7).await.unwrap();
        assert!(hello.running.is_empty() && matches!(&hello.finished[..], [only] if only.attempt == ATTEMPT));
        dispatch(&worker, folder.path()).await;
        worker.send(Orders(vec![ToWorker::Drained])).await.unwrap().unwrap();
        assert!(ended.try_recv().is_err());
        worker.send(Orders(vec![ToWorker::Release(vec![ATTEMPT])])).await.unwrap().unwrap();
        ended.await.unwrap();
    });
    assert_eq!(std::fs::read_to_string(folder.path().join("log")).unwrap(), "ran\n");
}
