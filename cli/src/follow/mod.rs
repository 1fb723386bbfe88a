//! Follows a run to its end: shows its events, and asks for approval when it waits for that.

mod live;
mod messages;
mod pace;
mod provisioning;
mod root;
mod running;
mod text;
mod wording;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, never, select};
use nigari_coordinator::{Event, Report, Verdict};
use nigari_graph::{Plan, PlanMode};

use self::messages::MessageView;
pub use self::root::follow_root;
use self::text::TextView;
use crate::context::Context;
use crate::engine::Run;
use crate::error::{Error, OrFail, Result};
use crate::flags::{InputArgs, SecretArgs};
use crate::ui::Ui;

/// How often ages are brought up to date.
const TICK: Duration = Duration::from_millis(100);

/// What the user ran, which decides what is worth telling.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Also for a plan that is not to be applied.
    Apply,
    Destroy,
    /// The plan is a detail.
    Refresh,
    /// The command prints something else, so only diagnostics are shown.
    Inspect,
}

#[derive(Clone, Copy)]
pub struct Presentation {
    pub purpose: Purpose,
    pub secrets: SecretArgs,
    pub may_ask: bool,
}

impl Presentation {
    /// Questions would spoil JSON, so it turns them off.
    pub fn new(context: &Context, purpose: Purpose, secrets: SecretArgs, input: InputArgs) -> Self {
        Self { purpose, secrets, may_ask: input.enabled() && context.ui.shows_text() }
    }

    pub fn silent() -> Self {
        Self { purpose: Purpose::Inspect, secrets: SecretArgs::default(), may_ask: false }
    }
}

/// What a run came to.
pub struct Ending {
    /// The last plan that it made, even a failed one.
    pub plan: Option<Arc<Plan>>,
    pub result: Result,
}

impl Ending {
    /// The plan of a run that succeeded.
    pub fn into_plan(self) -> Result<Arc<Plan>> {
        self.result?;
        self.plan.ok_or_else(|| {
            Error::new("No plan", "This command needs the plan, which -detach does not wait for.")
        })
    }
}

trait View {
    /// Tells of a saved plan, which no event carries.
    fn begin(&mut self, saved: &Plan);
    fn show(&mut self, events: &[Event]) -> Result;
    /// Called a few times a second.
    fn tick(&mut self);
}

pub fn follow(context: &Context, run: Run, presentation: Presentation) -> Ending {
    watch(&context.ui, run, presentation, views(&context.ui, presentation))
}

pub fn follow_saved(context: &Context, run: Run, presentation: Presentation, saved: &Plan) -> Ending {
    let mut views = views(&context.ui, presentation);
    views.iter_mut().for_each(|view| view.begin(saved));
    watch(&context.ui, run, presentation, views)
}

fn views(ui: &Ui, presentation: Presentation) -> Vec<Box<dyn View>> {
    let mut views: Vec<Box<dyn View>> = Vec::new();
    if ui.has_stream() {
        views.push(Box::new(MessageView::new(ui.clone(), presentation)));
    }
    if ui.shows_text() {
        views.push(Box::new(TextView::new(ui.clone(), presentation)));
    }
    views
}

fn watch(ui: &Ui, run: Run, presentation: Presentation, mut views: Vec<Box<dyn View>>) -> Ending {
    let ticks = crossbeam_channel::tick(TICK);
    let mut answers = never();
    let mut plan = None;
    // A failure of our own must not abandon a run that is changing things, so it waits for the end.
    let mut failure = None;
    loop {
        select! {
            recv(ticks) -> _ => views.iter_mut().for_each(|view| view.tick()),
            recv(answers) -> answer => {
                answers = never();
                if let Ok((round, answer)) = answer {
                    run.answer(round, matches!(answer, Ok(true)));
                    failure = failure.or(Result::err(answer));
                }
            }
            recv(run.events) -> events => {
                let Ok(events) = events else {
                    let lost = Error::new("The run ended without a result", "Run `nigari plan` to see where it stands.");
                    return Ending { plan, result: Err(failure.unwrap_or(lost)) };
                };
                for view in &mut views {
                    failure = failure.or(view.show(&events).err());
                }
                for event in events {
                    match event {
                        Event::Planned { round, plan: planned, awaits_approval } => {
                            if awaits_approval && failure.is_some() {
                                run.answer(round, false);
                            } else if awaits_approval {
                                answers = ask(ui, round, &planned, presentation.may_ask);
                            }
                            plan = Some(planned);
                        }
                        Event::Finished(report) => {
                            return Ending { plan, result: failure.map_or_else(|| verdict(ui, &report), Err) };
                        }
                        Event::Detached(_) => return Ending { plan, result: failure.map_or(Ok(()), Err) },
                        _ => {}
                    }
                }
            }
        }
    }
}

/// Asks on another thread, because an interrupt may end the run while nobody types.
fn ask(ui: &Ui, round: u16, plan: &Plan, may_ask: bool) -> Receiver<(u16, Result<bool>)> {
    let (question, explanation) = match plan.options.mode {
        PlanMode::Normal => ("Apply this plan", "nigari will make the changes above."),
        PlanMode::Destroy => ("Destroy these objects", "They cannot be brought back."),
        PlanMode::RefreshOnly => ("Record these changes in the state", "No object will be changed."),
    };
    let question = match plan.origin.workspace.as_str() {
        nigari_backend::DEFAULT_WORKSPACE => format!("{question}?"),
        workspace => format!("{question}, in the workspace {workspace:?}?"),
    };
    let (sender, receiver) = crossbeam_channel::bounded(1);
    let (ui, reply) = (ui.clone(), sender.clone());
    let asked = if may_ask {
        let asking = move || reply.send((round, ui.confirm(&question, explanation))).is_ok();
        thread::Builder::new().spawn(asking).map(drop).or_fail("Cannot ask for approval")
    } else {
        let detail =
            "Input is turned off. Give -auto-approve, or apply a plan that `nigari plan -out=FILE` saved.";
        Err(Error::new("The plan needs approval", detail))
    };
    if let Err(error) = asked {
        // The receiver is in our hands, so this arrives.
        let _ = sender.send((round, Err(error)));
    }
    receiver
}

fn verdict(ui: &Ui, report: &Report) -> Result {
    match report.verdict {
        Verdict::Succeeded => Ok(()),
        Verdict::Failed => Err(Error::REPORTED),
        Verdict::Declined => {
            ui.note("Apply cancelled.");
            Err(Error::REPORTED)
        }
        Verdict::Interrupted if report.applied.is_some() => {
            Err(Error::new("Interrupted", "What had finished is in the state. Apply again to do the rest."))
        }
        Verdict::Interrupted => Err(Error::new("Interrupted", "Nothing was changed.")),
    }
}
