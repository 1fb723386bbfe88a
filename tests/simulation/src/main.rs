//! Runs a range of seeds on every core, and says how many a second.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use clap::Parser;
use nigari_simulation::simulate;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Args {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many
    #[arg(long, default_value_t = 10_000)]
    seeds: u64,
    /// Stop after this many have failed
    #[arg(long, default_value_t = 1)]
    failures: usize,
    /// Print every step of this one seed
    #[arg(long, value_name = "SEED")]
    trace: Option<u64>,
}

#[derive(Default)]
struct Tally {
    passed: u64,
    failed: Vec<u64>,
    sights: BTreeMap<&'static str, u64>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if let Some(seed) = args.trace {
        println!("{:?}", simulate(seed, true));
        return ExitCode::SUCCESS;
    }
    let (next, tally, began) = (AtomicU64::new(args.from), Mutex::new(Tally::default()), Instant::now());
    let work = || {
        while let Some(seed) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&it| it < args.from + args.seeds)
        {
            let thread = std::panic::catch_unwind(|| simulate(seed, false));
            let mut tally = tally.lock().unwrap_or_else(PoisonError::into_inner);
            match thread {
                Ok(passage) => {
                    tally.passed += 1;
                    passage.sights.into_iter().for_each(|sight| *tally.sights.entry(sight).or_default() += 1);
                }
                Err(_) => {
                    eprintln!("seed {seed} fails");
                    tally.failed.push(seed);
                }
            }
            if tally.failed.len() >= args.failures {
                return;
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    let Tally { passed, failed, sights } = tally.into_inner().unwrap_or_else(PoisonError::into_inner);
    sights.iter().for_each(|(sight, seeds)| println!("{seeds:>8}  {sight}"));
    println!(
        "{passed} seeds passed, {:.0} a second on {cores} cores",
        passed as f64 / began.elapsed().as_secs_f64()
    );
    let Some(first) = failed.iter().min() else { return ExitCode::SUCCESS };
    println!("the first to fail is {first}; see it with --trace {first}");
    ExitCode::FAILURE
}
