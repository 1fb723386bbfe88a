//! A command's hold on a run, which is the same with and without a cluster.

use std::sync::Arc;

use crossbeam_channel::Receiver;

use nigari_run::{Event, Signal};

/// A run in progress. Dropping it waits for all that this process started for it.
pub struct Run {
    /// Ends with [`Event::Finished`] or [`Event::Detached`].
    pub events: Receiver<Vec<Event>>,
    pub(crate) control: Control,
    pub(crate) runtime: tokio::runtime::Handle,
    pub(crate) _engine: Box<dyn Send>,
}

pub type Control = Arc<dyn Fn(Signal) + Send + Sync>;

impl Run {
    /// A run that another process drives, and that this one follows on `runtime`.
    pub fn remote(
        events: Receiver<Vec<Event>>,
        control: Control,
        runtime: Arc<tokio::runtime::Runtime>,
    ) -> Self {
        Self { events, control, runtime: runtime.handle().clone(), _engine: Box::new(runtime) }
    }

    /// Answers an [`Event::Planned`] that awaits approval.
    pub fn answer(&self, round: u16, approved: bool) {
        (self.control)(Signal::Answer { round, approved });
    }

    /// See [`Self::supervise`].
    pub fn interrupt(&self) {
        (self.control)(Signal::Interrupt);
    }

    /// Runs a task beside the run, with a function that interrupts it. The first interrupt lets what
    /// is running finish; the second stops the providers, and the third kills them.
    pub fn supervise<F>(&self, supervisor: impl FnOnce(Box<dyn Fn() + Send>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (control, _inside) = (self.control.clone(), self.runtime.enter());
        self.runtime.spawn(supervisor(Box::new(move || control(Signal::Interrupt))));
    }
}
