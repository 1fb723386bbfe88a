//! Recent answers of a provider instance, for calls whose answer follows from the request alone.
//!
//! The instances of a block often make the same request, above all while their inputs are unknown.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use nigari_proto::cluster::Digest;
use nigari_proto::plugin as pb;
use tokio::sync::OnceCell;

use super::catalog::Functions;

const ROOM: usize = 256;

#[derive(Default)]
pub(crate) struct Answers {
    pub(super) validations: Recent<pb::Problems>,
    pub(super) plans: Recent<pb::PlanReply>,
    /// Those that the provider lists once it is configured.
    pub(super) functions: OnceCell<Functions>,
}

/// A method's path, and the digest of a request to it.
type Question = (&'static str, Digest);

#[derive(Default)]
pub(super) struct Recent<A>(RefCell<HashMap<Question, Rc<OnceCell<A>>>>);

impl<A> Recent<A> {
    /// Where the answer is or will be, so that equal requests in flight share one call too.
    pub fn slot(&self, path: &'static str, request: &impl prost::Message) -> Rc<OnceCell<A>> {
        let question = (path, Digest::of(&request.encode_to_vec()));
        let mut slots = self.0.borrow_mut();
        if slots.len() == ROOM && !slots.contains_key(&question) {
            slots.clear();
        }
        slots.entry(question).or_default().clone()
    }
}
