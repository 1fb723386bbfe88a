//! Takes a provisioner's lines to the leader, no faster than the link takes them.

use std::time::Duration;

use actix::{Addr, Context, Handler, Message};
use nigari_graph::Attempt;
use nigari_proto::cluster::FromWorker;

use super::Worker;
use crate::machine::Input;

const LINES_PER_BATCH: usize = 256;
/// How many batches may wait for the link. Other runs' results queue behind them.
const BACKLOG: usize = 16;

pub(crate) struct Printer {
    pub(super) worker: Addr<Worker>,
    pub(super) attempt: Attempt,
    /// Whether it shares its link and its leader with other people's runs.
    pub is_shared: bool,
}

struct Printed(Attempt, Vec<String>);

struct IsBehind;

impl Message for Printed {
    type Result = ();
}

impl Message for IsBehind {
    type Result = bool;
}

impl Printer {
    pub fn print(&self, lines: Vec<String>) {
        let mut lines = lines.into_iter();
        while !lines.as_slice().is_empty() {
            self.worker.do_send(Printed(self.attempt, lines.by_ref().take(LINES_PER_BATCH).collect()));
        }
    }

    /// Resolves when there is room for more. Meanwhile the command waits at its full pipe.
    pub async fn ready(&self) {
        while self.worker.send(IsBehind).await.unwrap_or(false) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

impl Handler<Printed> for Worker {
    type Result = ();

    fn handle(&mut self, Printed(attempt, lines): Printed, ctx: &mut Context<Self>) {
        self.feed(lines.into_iter().map(|line| Input::News(FromWorker::Output { attempt, line })), ctx);
    }
}

impl Handler<IsBehind> for Worker {
    type Result = bool;

    fn handle(&mut self, _: IsBehind, _: &mut Context<Self>) -> bool {
        self.leader.as_ref().is_some_and(|leader| leader.backlog() > BACKLOG)
    }
}
