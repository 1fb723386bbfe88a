//! Hands each gRPC call that has been let in to the term that leads.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nigari_proto::cluster::{Closed, Digest, Link, Version};
use nigari_run::{Input, Refusal};
use nigari_service::{Caller, Channel, Conversations, Role};
use tempfile::NamedTempFile;

use super::previous;
use super::site::Leader;
use super::wire::{Answer, Question};
use crate::actors::{Arrival, Feed};

struct Token(Caller, Version);

impl nigari_run::Caller for Token {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn admit(&self, pool: &str) -> Result<(), String> {
        self.0.require_pool(pool).map_err(|denied| denied.to_string())
    }

    fn checks_snapshots(&self) -> bool {
        self.1 == Version::Current
    }
}

impl Leader {
    async fn answer(self, question: Question, caller: Caller) -> Result<Answer, Refusal> {
        let role = match question {
            Question::ClusterStatus | Question::Runs | Question::Timeline(_) => Role::Viewer,
            Question::Cancel(_) => Role::Approver,
            _ => Role::Submitter,
        };
        caller.require(role).map_err(|denied| Refusal::Failed(denied.to_string()))?;
        let Question::Missing(digests) = question else {
            return self.put(question, Arc::new(Token(caller, Version::Current))).await;
        };
        let missing = || digests.into_iter().filter(|&digest| !self.blobs.has(digest)).collect();
        Ok(Answer::Missing(tokio::task::block_in_place(missing)))
    }
}

fn answer_each<Q: Send + 'static, A: Send + 'static, F: Future<Output = Result<A, Refusal>> + Send>(
    mut link: Link<A, Q>,
    answer: impl Fn(Q) -> F + Send + 'static,
) {
    tokio::spawn(async move {
        for question in link.receiver.recv().await.unwrap_or_default() {
            let answering = answer(question);
            match answering.await {
                Ok(answer) => link.sender.send(vec![answer]),
                Err(Refusal::NotLeading) => return,
                Err(why) => link.sender.close(Closed::Refused(why.to_string())),
            }
        }
    });
}

impl Conversations for Leader {
    fn work(&self, channel: Channel, caller: Caller) {
        let link = match channel.version {
            Version::Current => channel.link(),
            Version::Previous => previous::translate(channel.link(), previous::Worker::default()),
        };
        self.admit(Arrival::Worker(caller.screen(link)));
    }

    fn follow(&self, channel: Channel, caller: Caller) {
        let token = Arc::new(Token(caller, channel.version));
        let link = match channel.version {
            Version::Current => channel.link(),
            Version::Previous => {
                previous::translate(channel.link(), previous::Client::new(self.blobs.clone()))
            }
        };
        self.admit(Arrival::Client(link, token));
    }

    fn ask(&self, channel: Channel, caller: Caller) {
        let leader = self.clone();
        let answer = move |question| leader.clone().answer(question, caller.clone());
        match channel.version {
            Version::Current => answer_each(channel.link(), answer),
            Version::Previous => {
                answer_each(channel.link(), move |question| previous::answer(question, answer.clone()));
            }
        }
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
