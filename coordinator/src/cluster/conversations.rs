//! Hands each gRPC call that has been let in to the term that leads.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nigari_proto::cluster::{Closed, Digest, FromWorker, Link, ToWorker};
use nigari_run::{Input, Refusal};
use nigari_service::{Caller, Conversations, Role};
use tempfile::NamedTempFile;

use super::site::Leader;
use super::wire::{Answer, FromClient, Question, ToClient};
use crate::actors::{Arrival, Feed};

struct Token(Caller);

impl nigari_run::Caller for Token {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn admit(&self, pool: &str) -> Result<(), String> {
        self.0.require_pool(pool).map_err(|denied| denied.to_string())
    }
}

impl Leader {
    async fn answer(&self, question: Question, caller: Caller) -> Result<Answer, Refusal> {
        let role = match question {
            Question::ClusterStatus | Question::Runs | Question::Timeline(_) => Role::Viewer,
            Question::Cancel(_) => Role::Approver,
            _ => Role::Submitter,
        };
        caller.require(role).map_err(|denied| Refusal::Failed(denied.to_string()))?;
        let Question::Missing(digests) = question else {
            return self.put(question, Arc::new(Token(caller))).await;
        };
        let missing = || digests.into_iter().filter(|&digest| !self.blobs.has(digest)).collect();
        Ok(Answer::Missing(tokio::task::block_in_place(missing)))
    }
}

impl Conversations for Leader {
    type ToClient = ToClient;
    type FromClient = FromClient;
    type Answer = Answer;
    type Question = Question;

    fn work(&self, link: Link<ToWorker, FromWorker>) {
        self.admit(Arrival::Worker(link));
    }

    fn follow(&self, link: Link<ToClient, FromClient>, caller: Caller) {
        self.admit(Arrival::Client(link, Arc::new(Token(caller))));
    }

    fn ask(&self, mut link: Link<Answer, Question>, caller: Caller) {
        let leader = self.clone();
        tokio::spawn(async move {
            for question in link.receiver.recv().await.unwrap_or_default() {
                match leader.answer(question, caller.clone()).await {
                    Ok(answer) => link.sender.send(vec![answer]),
                    Err(Refusal::NotLeading) => return,
                    Err(why) => link.sender.close(Closed::Refused(why.to_string())),
                }
            }
        });
    }

    fn find_blob(&self, digest: Digest) -> Option<PathBuf> {
        if self.blobs.has(digest) {
            return Some(self.blobs.path(digest));
        }
        self.seat.leader()?.do_send(Feed(Input::Want(digest)));
        None
    }

    fn scratch_folder(&self) -> &Path {
        self.blobs.scratch_folder()
    }

    fn keep_blob(&self, digest: Digest, file: NamedTempFile) -> io::Result<()> {
        self.blobs.keep(digest, file)
    }
}
