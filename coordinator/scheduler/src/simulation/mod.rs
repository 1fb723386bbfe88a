//! Drives the real scheduler and ledger through seeded graphs and faults, in a model of a cluster.
//!
//! `NIGARI_SIM_SEEDS=FIRST..END` picks the seeds. With a single seed, every step is printed.

mod bench;
pub mod case;
mod checker;
mod decisions;
mod faults;
mod leader;
mod store;
mod worker;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::catch_unwind;

use self::world::World;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("NIGARI_SIM_SEEDS") else { return 0..400 };
    let (first, end) = range.split_once("..").expect("NIGARI_SIM_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_promise_holds_under_seeded_faults() {
    let seeds = seeds();
    let count = seeds.end - seeds.start;
    let mut seen = BTreeMap::<&str, u64>::new();
    for seed in seeds {
        match catch_unwind(|| World::new(seed, count == 1).run()) {
            Ok(sights) => sights.into_iter().for_each(|sight| *seen.entry(sight).or_default() += 1),
            Err(_) => panic!("replay with NIGARI_SIM_SEEDS={seed}..{}", seed + 1),
        }
    }
    println!("{count} seeds; in how many each thing happened: {seen:#?}");
    if count >= 400 {
        for sight in checker::SIGHTS {
            assert!(seen.contains_key(sight), "no seed reached this: {sight}");
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| {
        let mut world = World::new(seed, false);
        world.run();
        (world.now, world.steps)
    };
    assert!((0..10).all(|seed| trace(seed) == trace(seed)));
}
