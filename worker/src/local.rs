//! The worker of a run on one machine, whose results go straight into the journal beside it.

use std::path::PathBuf;

use actix::Actor;
use nigari_graph::WorkerId;
use nigari_proto::cluster::WorkerLink;

use crate::actor::{Event, Orders, Profile, Worker};
use crate::plugin::Pool;

pub struct LocalOptions {
    /// Where providers' schemas are kept between commands.
    pub schema_dir: Option<PathBuf>,
    pub slots: u32,
}

/// Serves the link until it closes, and returns when every plugin has ended.
pub async fn serve_local(options: LocalOptions, mut link: WorkerLink) {
    let profile = Profile {
        id: WorkerId::random(),
        name: "local".into(),
        pool: "default".into(),
        slots: options.slots,
    };
    let (worker, ended) = Worker::new(profile, Pool::new(None, options.schema_dir), None);
    let worker = worker.start();
    worker.do_send(Event::Connected(link.sender));
    while let Ok(batch) = link.receiver.recv().await
        && let Ok(Ok(())) = worker.send(Orders(batch)).await
    {}
    worker.do_send(Event::Abandon);
    ended.await.ok();
}
