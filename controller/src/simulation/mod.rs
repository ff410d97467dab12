//! The real writer, scheduler and agents' ledgers in a seeded world of crashes and lost messages.
//!
//! The world supplies what lies around them: time, the disk, the network, supervisors and users.
//! See docs/fault-simulation.md.

mod agent;
mod books;
mod clients;
mod controller;
mod dice;
mod disk;
mod faults;
mod invariants;
mod network;
mod regressions;
mod sights;
mod site;
mod supervisor;
mod workload;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use sights::Sight;
use world::World;

const USUAL_SEEDS: Range<u64> = 0..300;
/// Fewer seeds may miss a rare fault by chance.
const SEEDS_THAT_SEE_ALL: u64 = 300;
const SEEDS_VARIABLE: &str = "SKERRY_FAULT_SEEDS";
/// So much of a trace is shown, unless its seed is run alone.
const LAST_LINES: usize = 60;

/// From `FIRST..END`, or one seed.
fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var(SEEDS_VARIABLE) else { return USUAL_SEEDS };
    let read = || match text.trim().split_once("..") {
        Some((first, end)) => Some(first.parse().ok()?..end.parse().ok()?),
        None => text.trim().parse().ok().and_then(|seed: u64| Some(seed..seed.checked_add(1)?)),
    };
    let seeds = read().filter(|seeds| !seeds.is_empty());
    seeds.unwrap_or_else(|| panic!("{SEEDS_VARIABLE}={text} is neither a seed nor like 0..5000"))
}

struct Failure {
    seed: u64,
    problem: String,
    trace: Vec<String>,
}

fn run(seed: u64) -> Result<World, Failure> {
    let mut world = World::new(seed);
    match catch_unwind(AssertUnwindSafe(|| world.run())) {
        Ok(()) => Ok(world),
        Err(panic) => {
            Err(Failure { seed, problem: crate::panic_message(&*panic).into(), trace: world.trace })
        }
    }
}

/// What some seeds came to.
#[derive(Default)]
struct Summary {
    steps: u64,
    sights: BTreeMap<Sight, u64>,
    failed: Vec<u64>,
    first_failure: Option<Failure>,
}

impl Summary {
    fn add(&mut self, outcome: Result<World, Failure>) {
        match outcome {
            Ok(world) => {
                self.steps += world.steps;
                for (sight, count) in world.sights {
                    *self.sights.entry(sight).or_default() += count;
                }
            }
            Err(failure) => {
                self.failed.push(failure.seed);
                if self.first_failure.as_ref().is_none_or(|first| failure.seed < first.seed) {
                    self.first_failure = Some(failure);
                }
            }
        }
    }

    /// Each seed runs on one thread, and shares nothing with the others.
    fn of(seeds: Range<u64>) -> Self {
        let (seeds, summary) = (std::sync::Mutex::new(seeds), std::sync::Mutex::<Self>::default());
        let next_seed = || crate::lock(&seeds).next();
        std::thread::scope(|scope| {
            for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(|| {
                    for outcome in std::iter::from_fn(next_seed).map(run) {
                        crate::lock(&summary).add(outcome);
                    }
                });
            }
        });
        summary.into_inner().unwrap()
    }
}

#[test]
fn the_invariants_hold_through_every_kind_of_fault() {
    let seeds = seeds();
    let count = seeds.end - seeds.start;
    let Summary { steps, sights, mut failed, first_failure } = Summary::of(seeds);
    if let Some(Failure { seed, problem, trace }) = first_failure {
        let skipped = if count == 1 { 0 } else { trace.len().saturating_sub(LAST_LINES) };
        failed.sort_unstable();
        panic!(
            "\n{}\n\nseed {seed}: {problem}\n{} of {count} seeds fail: {:?}\nFor its whole trace: \
             {SEEDS_VARIABLE}={seed} cargo test --workspace --lib simulation",
            trace[skipped..].join("\n"),
            failed.len(),
            &failed[..failed.len().min(20)],
        );
    }
    println!("{count} seeds, {steps} steps");
    sights.iter().for_each(|(sight, times)| println!("{times:>9} {sight:?}"));
    let unseen = Vec::from_iter(Sight::ALL.iter().filter(|sight| !sights.contains_key(sight)));
    assert!(count < SEEDS_THAT_SEE_ALL || unseen.is_empty(), "these never happened: {unseen:?}");
}

#[test]
fn a_seed_gives_the_same_run_every_time() {
    let run = |seed| run(seed).map(|world| (world.trace, world.disk.contents())).ok().unwrap();
    let runs = Vec::from_iter((0..5).map(run));
    for (seed, first) in (0..).zip(&runs) {
        assert!(run(seed) == *first, "seed {seed} ran differently the second time");
    }
    assert!(runs.windows(2).all(|pair| pair[0] != pair[1]), "two seeds gave one run");
}
