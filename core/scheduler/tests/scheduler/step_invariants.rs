//! What holds for any steps in any story: seeded, so a failure repeats.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use skerry_model::{IndexSet, JobAction, JobId, Megabytes, NodeAction, Run, Step, StepNumber};

use crate::rig::*;
use crate::seeded::seeded;
use crate::step_rig::*;

const NODES: &[&str] = &["n1", "n2", "n3", "n4"];

/// One word from each list.
fn words(lists: &[&'static [&'static str]]) -> impl Strategy<Value = String> + use<> {
    Vec::from_iter(lists.iter().map(|list| select(*list))).prop_map(|words| words.join(" "))
}

fn request() -> impl Strategy<Value = String> {
    words(&[
        &[
            "",
            "",
            "nodes=1",
            "nodes=2",
            "nodes=1-3",
            "nodelist=n2",
            "nodelist=n[1-3]",
            "exclude=n1",
        ],
        &["", "ntasks=1", "ntasks=2", "ntasks=6", "ntasks=20", "ntasks-per-node=2"],
        &[
            "",
            "",
            "cpus-per-task=1",
            "cpus-per-task=3",
            "cpus-per-gpu=2",
            "overcommit",
            "threads-per-core=1",
            "ntasks-per-core=1",
        ],
        &[
            "",
            "gres=gpu:1",
            "gres=gpu:a100:3",
            "gpus=2",
            "gpus=10",
            "gpus-per-task=1",
            "ntasks-per-gpu=2",
            "gpus=3 ntasks-per-gpu=2",
            "gres=nvme:2",
        ],
        &["", "", "mem=3G", "mem=0", "mem-per-cpu=500", "mem-per-gpu=2G"],
    ])
}

fn step_words() -> impl Strategy<Value = String> {
    let manner =
        words(&[&["exact", "exact", "exact", "", "overlap"], &["", "plane=1", "plane=3", "pack"]]);
    (request(), manner).prop_map(|(request, manner)| format!("{request} {manner}"))
}

/// n2 has two threads in each core.
fn mixed_rig() -> Rig {
    Rig::with(|settings| {
        settings.nodes[1].machine.as_mut().map(Arc::make_mut).unwrap().threads_per_core = 2
    })
}

#[derive(Clone, Debug)]
enum Event {
    Create(String),
    End(usize),
    Cancel(u32),
    Requeue,
    ConfirmStops,
    Cut(&'static str),
    Reconnect(&'static str),
    Down(&'static str),
    Restart,
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        40 => step_words().prop_map(Event::Create),
        16 => (0..64_usize).prop_map(Event::End),
        6 => (0..12_u32).prop_map(Event::Cancel),
        1 => Just(Event::Requeue),
        6 => Just(Event::ConfirmStops),
        2 => select(NODES).prop_map(Event::Cut),
        4 => select(NODES).prop_map(Event::Reconnect),
        1 => select(NODES).prop_map(Event::Down),
        2 => Just(Event::Restart),
    ]
}

/// Gives the number of steps that it created.
fn play(rig: &mut Rig, event: Event) -> usize {
    match event {
        Event::Create(words) => return rig.step(&words).iter().count(),
        Event::End(which) => {
            let reachable = rig.running_steps.keys().filter(|key| !rig.cut_off.contains(&key.0));
            if let Some((node, step)) = reachable.cycle().nth(which).cloned() {
                rig.report_step(&node, step, code(0), None);
            }
        }
        Event::Cancel(number) => {
            _ = rig.scheduler.control_step(ALICE, &JobId(1).into(), StepNumber(number), None)
        }
        Event::Requeue => _ = rig.act(ALICE, "1", JobAction::Requeue { hold: None }),
        Event::ConfirmStops => _ = rig.confirm_stops(),
        Event::Cut(node) => rig.cut(node),
        Event::Reconnect(node) => rig.connect(node, 1),
        Event::Down(node) => _ = rig.set_nodes(node, NodeAction::Down),
        Event::Restart => rig.restart(),
    }
    rig.wait(20);
    0
}

fn check_ranks(step: &Step) {
    let ranks = IndexSet::from_ranges(step.shares.iter().flat_map(|share| share.ranks.ranges()));
    assert_eq!(ranks, IndexSet::first_n(step.tasks()));
    assert!(step.shares.iter().all(|share| !share.ranks.is_empty() && !share.cores.is_empty()));
}

/// Takes each step's part from the job's share, where it must still be.
fn check_holdings(run: &Run) {
    for share in &run.shares {
        let (mut cores, mut gpus, mut memory) =
            (share.cores.clone(), share.gpu_set(), Megabytes(0));
        let mut gres = 0;
        let steps = run.steps.iter().filter(|step| !step.overlap);
        for held in steps
            .flat_map(|step| &step.shares)
            .filter(|held| held.node == share.node && !held.released)
        {
            assert!(!share.released, "a step outlives its job on {}", share.node);
            assert_eq!(held.cores.intersection(&cores), held.cores);
            assert_eq!(held.gpus.intersection(gpus), held.gpus);
            (cores, gpus) = (cores.difference(&held.cores), gpus.difference(held.gpus));
            memory = memory.plus(held.memory.unwrap_or_default());
            gres += held.gres.iter().map(|gres| gres.amount()).sum::<u64>();
        }
        assert!(
            memory <= share.memory && gres <= share.gres.iter().map(|gres| gres.amount()).sum()
        );
    }
}

proptest! {
    #![proptest_config(seeded(1, 64))]

    #[test]
    fn no_core_or_gpu_is_in_two_steps_and_every_step_ends_once(
        job in select(&["nodes=3 exclusive", "nodes=3 ntasks=21 gres=gpu:5 gres=nvme:3 no-kill"][..]),
        events in prop::collection::vec(event(), 1..80),
    ) {
        let mut rig = mixed_rig();
        rig.submit(job);
        rig.stops_at_once = false;
        let mut created = 0;
        for event in events {
            created += play(&mut rig, event);
            rig.live.values().filter_map(|job| job.run.as_deref()).for_each(check_holdings);
        }
        rig.stops_at_once = true;
        NODES.iter().for_each(|node| rig.connect(node, 1));
        rig.act(ALICE, "1", JobAction::Cancel).unwrap();
        rig.finished_steps.iter().for_each(|step| check_ranks(step));
        let finished = BTreeSet::from_iter(rig.finished_steps.iter().map(|step| step.id));
        prop_assert_eq!((finished.len(), rig.finished_steps.len()), (created, created));
        prop_assert!(rig.running_steps.is_empty(), "left over: {:?}", rig.running_steps);
    }
}

proptest! {
    #![proptest_config(seeded(1, 1000))]

    /// This is what `srun` does outside an allocation.
    #[test]
    fn a_job_has_room_for_a_step_that_asks_what_it_asked(
        asked in request(),
        manner in select(&["", "exclusive"][..]),
    ) {
        let mut rig = mixed_rig();
        if rig.try_submit(ALICE, &format!("{asked} {manner}")).is_ok() {
            let step = rig.step(&asked).map_err(|refusal| TestCaseError::fail(refusal.to_string()))?;
            let run = rig.live[&JobId(1)].run.as_deref().unwrap();
            prop_assert_eq!(step.nodes(), run.nodes());
            let tasks = step_request(&asked).resources.tasks;
            prop_assert!(tasks.is_none_or(|tasks| tasks == step.tasks()));
            check_ranks(&step);
            check_holdings(run);
        }
    }

    #[test]
    fn no_step_waits_in_a_job_that_runs_none(job in request(), step in step_words()) {
        let mut rig = mixed_rig();
        if rig.try_submit(ALICE, &job).is_ok() {
            prop_assert!(!rig.step(&step).is_err_and(|refusal| refusal.code.is_step_wait()));
        }
    }
}
