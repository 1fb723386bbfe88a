//! The worker of a run on one machine, whose results go straight into the journal beside it.

use actix::Actor;
use nigari_cache::Cache;
use nigari_graph::WorkerId;
use nigari_proto::cluster::WorkerLink;

use crate::actor::{Connected, Orders, Worker};
use crate::machine::{Input, Profile};
use crate::plugin::Pool;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Roots {
    One,
    Many,
}

/// Serves the link until it closes, and returns when every plugin has ended.
pub async fn serve_local(slots: u32, roots: Roots, mut link: WorkerLink) {
    let profile = Profile { id: WorkerId::random(), name: "local".into(), pool: "default".into(), slots };
    let pool = Pool::new(None, Cache::shared());
    if roots == Roots::Many {
        pool.reuse_processes();
    }
    let (worker, ended) = Worker::new(profile, pool, None);
    let worker = worker.start();
    worker.do_send(Connected(link.sender));
    while let Ok(batch) = link.receiver.recv().await
        && let Ok(Ok(())) = worker.send(Orders(batch)).await
    {}
    worker.do_send(Input::Abandon);
    ended.await.ok();
}
