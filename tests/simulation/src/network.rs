//! Links between a coordinator and a worker or a client. Each keeps its order, and may break at any point.

use std::collections::VecDeque;

use nigari_proto::cluster::Closed;
use nigari_run::wire::{Answer, ToClient};
use nigari_run::{Input, LinkId, Refusal};

use crate::world::{Millis, World};

pub struct Link {
    pub node: usize,
    /// Which of the node's machines has it.
    pub term: u64,
    pub peer: Peer,
    /// What arrives from this time on is lost.
    broken: Millis,
    /// When the latest message arrives, at the coordinator and at the other end.
    arrivals: [Millis; 2],
}

pub enum Peer {
    Worker(usize),
    Client { inbox: VecDeque<ToClient>, closed: Option<Closed> },
    Question(Option<Result<Answer, Refusal>>),
}

impl World {
    /// The coordinator that would take a call now.
    pub fn serving_node(&self) -> Option<usize> {
        (0..2).find(|&node| self.nodes[node].serves(self.now))
    }

    pub fn connect(&mut self, node: usize, peer: Peer, arrival: impl FnOnce(LinkId) -> Input) -> usize {
        let link = self.links.len();
        self.links.push(Link {
            node,
            term: self.nodes[node].term,
            peer,
            broken: Millis::MAX,
            arrivals: [0; 2],
        });
        self.send_up(link, arrival(LinkId(link as u64)));
        link
    }

    fn arrival(&mut self, link: usize, end: usize) -> Millis {
        let time = self.now + if self.links[link].node < 2 { self.latency() } else { 0 };
        let latest = &mut self.links[link].arrivals[end];
        *latest = time.max(*latest);
        *latest
    }

    pub fn send_up(&mut self, link: usize, input: Input) {
        let time = self.arrival(link, 0);
        self.at(time, move |world| {
            let Link { node, term, broken, .. } = world.links[link];
            if time < broken {
                world.feed(node, term, input);
            }
        });
    }

    pub fn send_down(&mut self, link: usize, deliver: impl FnOnce(&mut Self) + 'static) {
        let time = self.arrival(link, 1);
        self.at(time, move |world| {
            if time < world.links[link].broken {
                deliver(world);
            }
        });
    }

    /// The coordinator hangs up, after all that it has sent.
    pub fn close(&mut self, link: usize, why: Closed) {
        self.send_down(link, move |world| world.tell_peer_of_break(link, why));
    }

    /// Some of what is under way may still arrive, and each end notices in its own time.
    pub fn break_link(&mut self, link: usize) {
        if self.links[link].broken != Millis::MAX {
            return;
        }
        let broken = self.now + self.up_to(3);
        self.links[link].broken = broken;
        let silence = if self.weather.is_lossy || self.chance(0.7) { 50 } else { 2000 };
        let Link { node, term, .. } = self.links[link];
        let (here, there) = (self.up_to(silence), self.up_to(silence));
        self.at(broken + here, move |world| world.feed(node, term, Input::Disconnected(LinkId(link as u64))));
        self.at(broken + there, move |world| world.tell_peer_of_break(link, Closed::Lost));
    }

    pub fn break_links_of(&mut self, node: usize) {
        let links: Vec<_> = (0..self.links.len()).filter(|&link| self.links[link].node == node).collect();
        links.into_iter().for_each(|link| self.break_link(link));
    }

    fn tell_peer_of_break(&mut self, link: usize, why: Closed) {
        match &mut self.links[link].peer {
            &mut Peer::Worker(worker) => self.disconnect_worker(worker, link),
            Peer::Client { closed, .. } => drop(closed.get_or_insert(why)),
            Peer::Question(answer) => drop(answer.get_or_insert(Err(Refusal::NotLeading))),
        }
    }
}
