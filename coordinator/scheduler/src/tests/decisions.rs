//! The quality of the scheduler's decisions. All times are simulated.

use std::collections::BTreeSet;
use std::time::Duration;

use nigari_graph::{
    Attempt, ChangeId, Fence, Graph, GraphBuilder, Half, OpId, Operation, RunId, Task, WorkerId,
};

use super::bench::{Bench, CHANGE};
use super::samples::route;
use crate::{Affinity, Command, Constraint, Demand, Effect, Entry, Event, History, Policy, Record, Rules};

/// Creates, each after the earlier one that `after` names.
fn creates(count: usize, after: impl Fn(usize) -> Option<usize>) -> Graph {
    let mut builder = GraphBuilder::default();
    let mut applies = Vec::with_capacity(count);
    for index in 0..count {
        let change = ChangeId(index as u32);
        let [desired, plan, apply] =
            [Operation::Desired(change), Operation::FinalPlan(change), Operation::Apply(change, Half::Put)]
                .map(|operation| builder.add(operation));
        builder.order(desired, plan);
        builder.order(plan, apply);
        if let Some(earlier) = after(index) {
            builder.order(applies[earlier], desired);
        }
        applies.push(apply);
    }
    builder.finish().unwrap()
}

fn seconds(bench: &Bench, run: u64) -> u64 {
    bench.summaries[&RunId(run)].elapsed.as_secs()
}

fn main_limit(bench: &Bench) -> &Constraint {
    &bench.summaries[&RunId(0)].limited_by[0].0
}

fn workers_used(bench: &Bench, of: impl Fn(usize) -> bool) -> BTreeSet<WorkerId> {
    bench
        .changes
        .iter()
        .filter(|(.., attempt)| of(bench.change(*attempt)))
        .map(|(_, worker, _)| *worker)
        .collect()
}

/// `NIGARI_SIM_WORKERS=1000` makes it a million changes.
#[test]
fn a_large_cluster_keeps_its_slots_busy() {
    let workers: u64 = std::env::var("NIGARI_SIM_WORKERS").map_or(10, |workers| workers.parse().unwrap());
    let (slots, count) = (10, 1000 * workers as usize);
    let mut bench = Bench::new(workers, slots);
    // Four layers, in which each change waits for one scattered somewhere in the layer before.
    let layer = count / 4;
    let graph =
        creates(count, |index| (index >= layer).then(|| (index / layer - 1) * layer + index * 7919 % layer));
    bench.submit(0, Rules::default(), graph, |_| "null");
    bench.run();
    let summary = &bench.summaries[&RunId(0)];
    let busy = (CHANGE * count as u32).div_duration_f64(summary.elapsed * slots * workers as u32);
    let each = bench.spent / count as u32;
    println!(
        "{workers} workers, {count} changes: {:.1}% of the slots busy, {each:?} of scheduling a change",
        busy * 100.0
    );
    assert_eq!(summary.succeeded, count);
    assert!(busy >= 0.9, "{busy}");
    assert!(bench.most_queued <= 30 * workers as usize, "{} were evaluated ahead", bench.most_queued);
}

#[test]
fn the_longest_path_goes_first_and_is_reported() {
    let mut bench = Bench::new(1, 2);
    bench.submit(0, Rules::default(), creates(20, |index| (index > 10).then(|| index - 1)), |_| "null");
    bench.run();
    assert_eq!(seconds(&bench, 0), 10);

    let mut bench = Bench::new(1, 9);
    bench.submit(0, Rules::default(), creates(8, |index| (index > 4).then(|| index - 1)), |_| "null");
    bench.run();
    let path = &bench.summaries[&RunId(0)].critical_path;
    assert_eq!(path.iter().filter(|step| step.ended - step.began >= CHANGE).count(), 4);
    assert_eq!(main_limit(&bench), &Constraint::Dependencies);
}

#[test]
fn the_runs_of_a_pool_share_a_rate_and_those_of_others_do_not() {
    let mut bench = Bench::new(1, 50);
    bench.join(Duration::ZERO, 1, "other", 50);
    for (run, pool, rate) in
        [(0, "", "aws=4/s"), (1, "", "aws=4/s"), (2, "", "aws=0.5/s"), (3, "other", "aws=4/s")]
    {
        let rules = Rules { pool: pool.into(), rates: vec![rate.parse().unwrap()], ..Rules::default() };
        bench.submit(run, rules, creates(20, |_| None), |_| "aws");
    }
    bench.run();
    let closest = |runs: &[u64]| {
        let sent = bench.changes.iter().filter(|(.., attempt)| runs.contains(&attempt.run.0));
        let times: Vec<_> = sent.map(|(time, ..)| *time).collect();
        times.windows(2).map(|pair| pair[1] - pair[0]).min().unwrap()
    };
    assert!(closest(&[0, 1, 2]) >= Duration::from_millis(250) && closest(&[2]) >= Duration::from_secs(2));
    assert!([0, 1].iter().all(|&run| (11..=13).contains(&seconds(&bench, run))));
    assert_eq!(seconds(&bench, 3), 5);
}

#[test]
fn the_runs_of_a_group_share_parallelism_and_limits() {
    let group = Some(crate::Group { id: RunId(9), root: String::new() });
    for (rules, shared, alone) in [
        (Rules { parallelism: Some(2), ..Rules::default() }, 6, 2),
        (Rules { limits: vec!["null=1".parse().unwrap()], ..Rules::default() }, 12, 4),
    ] {
        let mut bench = Bench::new(2, 20);
        for run in 0..3 {
            bench.submit(
                run,
                Rules { group: group.clone(), ..rules.clone() },
                creates(4, |_| None),
                |_| "null",
            );
        }
        bench.submit(3, rules, creates(4, |_| None), |_| "null");
        bench.run();
        assert_eq!(((0..3).map(|run| seconds(&bench, run)).max(), seconds(&bench, 3)), (Some(shared), alone));
    }
}

#[test]
fn a_provider_keeps_to_one_process_unless_spread() {
    let mut bench = Bench::new(4, 5);
    bench.submit(0, Rules::default(), creates(40, |index| index.checked_sub(20)), |_| "aws");
    bench.run();
    assert_eq!((workers_used(&bench, |_| true).len(), seconds(&bench, 0)), (1, 8));
    assert!(main_limit(&bench).advice().unwrap().contains("-spread=aws"));

    let mut bench = Bench::new(4, 5);
    let rules = Rules { spread: vec!["aws".parse().unwrap()], ..Rules::default() };
    bench.submit(0, rules, creates(40, |_| None), |_| "aws");
    bench.run();
    assert_eq!((workers_used(&bench, |_| true).len(), seconds(&bench, 0)), (4, 2));
}

#[test]
fn plans_leave_the_first_process_only_by_a_trait_and_for_one_that_has_logged_in() {
    for (provider, most_logins, used) in [("vault", usize::MAX, 1), ("aws", usize::MAX, 4), ("aws", 1, 1)] {
        let mut bench = Bench::new(4, 2);
        bench.most_logins = most_logins;
        bench.submit(0, Rules::default(), creates(200, |_| None), |_| provider);
        bench.run();
        let workers: BTreeSet<_> = bench.calls.iter().map(|(worker, _)| worker).collect();
        assert_eq!((workers.len(), bench.summaries[&RunId(0)].succeeded), (used, 200), "{provider}");
        assert!(bench.logins.len() <= most_logins.saturating_add(1), "{:?}", bench.logins);
    }
}

#[test]
fn under_a_cap_each_provider_instance_does_all_its_work_in_one_stay() {
    const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
    let mut bench = Bench::new(1, 10);
    bench.submit(0, Rules::default(), creates(24, |index| index.checked_sub(6)), |index| NAMES[index % 6]);
    bench.after(Duration::ZERO, Event::MaxProviders { run: RunId(0), most: 2 });
    bench.run();
    let order: Vec<_> = bench.calls.iter().map(|(_, attempt)| bench.change(*attempt) % 6).collect();
    assert_eq!(order.len(), 48);
    for moment in 0..order.len() {
        let is_staying =
            |provider: &usize| order[..=moment].contains(provider) && order[moment..].contains(provider);
        assert!((0..6).filter(is_staying).count() <= 2, "{order:?}");
    }
    assert_eq!(main_limit(&bench), &Constraint::MaxProviders);
}

#[test]
fn a_worker_that_is_briefly_away_keeps_a_provider_that_may_not_log_in_again() {
    for (provider, used) in [("vault", 1), ("aws", 2)] {
        let (mut bench, run, policy) = (Bench::new(2, 5), RunId(0), Policy::new(Rules::default()).unwrap());
        let route = route(&policy, provider);
        bench.after(Duration::ZERO, Event::Open { run, policy: policy.into(), history: History::default() });
        bench.after(Duration::ZERO, Event::OpenProvider { run, route, meets_ephemerals: false });
        bench.run();
        let first = bench.logins[0];
        bench.after(Duration::ZERO, Event::Away { worker: first });
        bench.submit(0, Rules::default(), creates(3, |index| index.checked_sub(1)), |_| provider);
        bench.join(10 * CHANGE, first.0, "", 5);
        bench.run();
        let workers: BTreeSet<_> = bench.calls.iter().map(|(worker, _)| *worker).chain([first]).collect();
        assert_eq!((workers.len(), bench.summaries[&run].succeeded), (used, 3), "{provider}");
    }
}

#[test]
fn providers_are_dealt_out_over_the_workers() {
    let mut bench = Bench::new(3, 5);
    bench.submit(0, Rules::default(), creates(150, |_| None), |index| ["a", "b", "c"][index / 50]);
    bench.run();
    assert!((0..3).all(|provider| workers_used(&bench, |index| index / 50 == provider).len() == 1));
    assert!(seconds(&bench, 0) <= 11, "{}", seconds(&bench, 0));
}

#[test]
fn providers_that_use_files_stay_at_home() {
    let mut bench = Bench::new(3, 2);
    bench.submit(0, Rules::default(), creates(12, |_| None), |index| ["local", "archive"][index % 2]);
    bench.run();
    assert_eq!(workers_used(&bench, |_| true).len(), 1);
    assert_eq!(main_limit(&bench), &Constraint::HomeWorker);
}

#[test]
fn a_throttled_provider_does_not_hold_up_the_others() {
    let mut bench = Bench::new(1, 10);
    let rules = Rules { limits: vec!["slow=1".parse().unwrap()], ..Rules::default() };
    bench.submit(0, rules, creates(590, |_| None), |index| if index < 500 { "slow" } else { "null" });
    bench.run();
    let last_other = bench.changes.iter().rfind(|(.., attempt)| bench.change(*attempt) >= 500).unwrap();
    assert!(last_other.0 < 11 * CHANGE, "{last_other:?}");
    assert_eq!(
        (seconds(&bench, 0), main_limit(&bench)),
        (500, &Constraint::Limit { pattern: "slow".into() })
    );
}

#[test]
fn runs_share_the_slots_fairly() {
    let mut bench = Bench::new(2, 5);
    bench.submit(0, Rules::default(), creates(500, |_| None), |_| "null");
    bench.submit(1, Rules::default(), creates(50, |_| None), |_| "null");
    bench.run();
    assert!((10..=11).contains(&seconds(&bench, 1)), "{}", seconds(&bench, 1));
    assert_eq!(seconds(&bench, 0), 55);
}

#[test]
fn a_run_waits_for_its_pool_and_uses_a_worker_that_joins_later() {
    let mut bench = Bench::new(1, 5);
    bench.submit(0, Rules { pool: "prod".into(), ..Rules::default() }, creates(30, |_| None), |_| "null");
    bench.run();
    let waiting_for = bench.scheduler.status(RunId(0)).unwrap().waiting_for;
    assert_eq!(waiting_for, Constraint::NoWorker { pool: "prod".into() });
    bench.join(Duration::ZERO, 1, "prod", 5);
    bench.join(2 * CHANGE, 2, "prod", 5);
    bench.run();
    assert_eq!(workers_used(&bench, |_| true), [WorkerId(1), WorkerId(2)].into());
    assert_eq!(seconds(&bench, 0), 4);
}

#[test]
fn free_standing_calls_follow_their_demands_and_survive_their_worker() {
    let Bench { mut scheduler, .. } = Bench::new(0, 0);
    let (run, policy) = (RunId(0), std::sync::Arc::new(Policy::new(Rules::default()).unwrap()));
    let route = route(&policy, "null");
    let mut handle = |event| {
        let mut commands = Vec::new();
        scheduler.handle(event, Duration::ZERO, &mut commands);
        commands
    };
    let call = |call, effect, place| Event::Call {
        run,
        call,
        route: route.clone(),
        demand: Demand { effect, place },
    };
    let join =
        |worker| Event::Joined { worker: WorkerId(worker), pool: String::new(), slots: 1, holds: Vec::new() };
    let sent = |commands: Vec<Command>| match commands[..] {
        [.., Command::Dispatch { worker, attempt }] => (worker, attempt),
        _ => panic!("{commands:?}"),
    };
    handle(join(1));
    handle(join(2));
    handle(Event::Open { run, policy, history: History::default() });

    let (home, opening) = sent(handle(call(1, Effect::Read, Affinity::Home)));
    assert!(handle(call(2, Effect::Read, Affinity::WithEphemerals)).is_empty());
    let (other, mut attempt) = sent(handle(call(3, Effect::Read, Affinity::Anywhere)));
    assert_ne!(other, home);
    assert_eq!(sent(handle(call(4, Effect::Function, Affinity::Anywhere))).1.task, Task::Call(4));
    let (worker, consumer) = sent(handle(Event::Answered { worker: home, attempt: opening }));
    assert_eq!((worker, consumer.task), (home, Task::Call(2)));

    for _ in 0..2 {
        attempt = sent(handle(Event::Interrupted { worker: other, attempt })).1;
    }
    let commands = handle(Event::Interrupted { worker: other, attempt });
    assert!(matches!(commands[..], [Command::Abandon { task: Task::Call(3), .. }]), "{commands:?}");
}

#[test]
fn a_worker_that_joins_to_deliver_gets_no_work_and_what_it_lacks_is_given_up() {
    let (run, worker, policy) = (RunId(0), WorkerId(1), Policy::new(Rules::default()).unwrap());
    let task = |operation| Task::Change { round: 0, operation: OpId(operation) };
    let [held, lacking, lost] =
        [0, 1, 2].map(|id| Attempt { run, fence: Fence(0), serial: id.into(), task: task(id) });
    let started = [held, lacking, lost].map(|attempt| Record::Started { attempt, worker, doubt: None });
    let history = History::of(&[&started[..], &[Record::Lost { attempt: lost }]].concat());
    let Bench { mut scheduler, .. } = Bench::new(0, 0);
    let (mut commands, route) = (Vec::new(), route(&policy, "null"));
    for event in [
        Event::Open { run, policy: policy.into(), history },
        Event::Call {
            run,
            call: 1,
            route,
            demand: Demand { effect: Effect::Function, place: Affinity::Anywhere },
        },
        Event::JoinedToDeliver { worker, pool: String::new(), slots: 5, holds: vec![held] },
    ] {
        scheduler.handle(event, Duration::ZERO, &mut commands);
    }
    assert!(
        matches!(commands[..], [Command::Journal { attempt, entry: Entry::Lost, .. }] if attempt == lacking),
        "{commands:?}"
    );
}
