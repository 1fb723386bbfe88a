//! The actors that own the machines of `nigari-run`, and carry out their commands.

mod coordinator;
mod follower;
mod lease;

use std::time::{Duration, Instant};

use actix::{Actor, AsyncContext, Context, SpawnHandle};

pub(crate) use self::coordinator::{Arrival, Audience, ClusterHost, CoordinatorActor, Enlist, Feed, Stop};
pub(crate) use self::lease::{Candidate, LeaseActor, Seat, Withdraw};

/// Wakes an actor at its machine's deadline.
struct Alarm {
    epoch: Instant,
    set: Option<(Duration, SpawnHandle)>,
}

trait Timed: Actor<Context = Context<Self>> {
    fn alarm(&mut self) -> &mut Alarm;

    fn tick(&mut self, ctx: &mut Context<Self>);

    /// An alarm that is too early does no harm, so only one that is too late is moved.
    fn wake_at(&mut self, deadline: Option<Duration>, ctx: &mut Context<Self>) {
        let alarm = self.alarm();
        let Some(deadline) = deadline.filter(|&it| alarm.set.is_none_or(|(set_for, _)| it < set_for)) else {
            return;
        };
        let handle =
            ctx.run_later(deadline.saturating_sub(alarm.epoch.elapsed()).min(LONGEST_SLEEP), |this, ctx| {
                this.alarm().set = None;
                this.tick(ctx);
            });
        if let Some((_, later)) = alarm.set.replace((deadline, handle)) {
            ctx.cancel_future(later);
        }
    }
}

const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

impl Alarm {
    fn new() -> Self {
        Self { epoch: Instant::now(), set: None }
    }

    fn now(&self) -> Duration {
        self.epoch.elapsed()
    }
}
