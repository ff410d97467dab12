use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skerry_config::{NodeConfig, Settings};
use skerry_model::{JobState, TimeLimit};
use skerry_sim::{Failure, Figures, Ratio, Site, Trace, replay};

use crate::read;

/// Cube-mesh nodes of eight GPUs.
fn site(nodes: u32, change: impl FnOnce(&mut Settings)) -> Site {
    let node = |number| NodeConfig {
        machine: skerry_topology::builtin("dgx-1").map(Into::into),
        pretend: true,
        ..NodeConfig::new(&format!("n{number}"))
    };
    let mut settings = Settings { nodes: (1..=nodes).map(node).collect(), ..Settings::default() };
    change(&mut settings);
    Site { settings, ..Site::default() }
}

/// Rows of submit time, run time, GPUs and time limit, with blanks between them.
fn trace(rows: &str) -> Trace {
    read(&format!("submit_time,run_time,gpus,wall_time\n{}", rows.replace(' ', "\n")))
}

fn starts(trace: &Trace, site: &Site) -> Vec<i64> {
    let outcomes = replay(trace, site, |_| {}).outcomes;
    outcomes.iter().map(|outcome| outcome.unwrap().started.seconds()).collect()
}

fn figures(trace: &Trace, site: &Site) -> Figures {
    Figures::of(trace, &replay(trace, site, |_| {}))
}

#[test]
fn backfill_fills_the_gap_that_fifo_leaves() {
    let jobs = trace("0,600,4,600 1,600,8,600 2,60,4,120 3,60,4,6000");
    assert_eq!(starts(&jobs, &site(1, |_| {})), [0, 600, 2, 1200]);
    let fifo = site(1, |settings| settings.policy.backfill = false);
    assert_eq!(starts(&jobs, &fifo), [0, 600, 1200, 1200]);
    assert_eq!((figures(&jobs, &site(1, |_| {})).overtook, figures(&jobs, &fifo).overtook), (1, 0));
}

#[test]
fn the_figures_are_those_worked_out_by_hand() {
    let all = figures(&trace("1000,100,8, 1000,100,4, 1300,100,2,"), &site(1, |_| {}));
    assert_eq!((all.ran, all.makespan, all.most_waiting), (3, 400.0, 1));
    assert_eq!(all.utilisation.gpus, Some(1400.0 / 3200.0));
    assert_eq!(all.utilisation_while_jobs_waited.gpus, Some(1.0));
    let (wait, slowdown) = (all.wait.unwrap(), all.slowdown.unwrap());
    assert_eq!([wait.mean, wait.median, wait.p95], [100.0 / 3.0, 0.0, 100.0]);
    assert_eq!([slowdown.mean, slowdown.max], [4.0 / 3.0, 2.0]);
    let sizes = all.by_size.iter().map(|size| (size.from, size.to, size.wait.unwrap().mean));
    assert_eq!(Vec::from_iter(sizes), [(2, 2, 0.0), (3, 4, 100.0), (5, 8, 0.0)]);
    assert_eq!((all.wait_curve[0], all.wait_curve.last().unwrap().1), ((1.0, 2.0 / 3.0), 1.0));
    let busy = [30, 90, 150, 210].map(|at| all.timeline[at].utilisation.gpus.unwrap());
    assert_eq!(busy, [1.0, 0.5, 0.0, 0.25]);
}

#[test]
fn a_job_that_outruns_its_limit_is_stopped_there() {
    let replay = replay(&trace("0,65,16,60 0,60,16,60"), &site(2, |_| {}), |_| {});
    let ends = replay.outcomes.iter().flatten().map(|it| (it.state, it.ended.seconds()));
    assert_eq!(Vec::from_iter(ends), [(JobState::Timeout, 60), (JobState::Completed, 120)]);
}

#[test]
fn jobs_that_can_never_run_are_counted_with_their_causes() {
    let site = site(2, |settings| settings.partitions[0].max_time = TimeLimit::Minutes(10));
    let all = figures(&trace("0,5,24,60 1,5,1,6000 2,5,1,60 3,5,24,60"), &site);
    let groups = all.never_ran.iter().map(|group| (group.failure, group.origins.clone()));
    assert_eq!(
        Vec::from_iter(groups),
        [(Failure::Refused, vec![2, 5]), (Failure::LeftWaiting, vec![3])]
    );
    assert!(all.never_ran[1].cause.starts_with("PartitionTimeLimit: "));
    assert_eq!((all.jobs, all.ran, all.most_waiting), (4, 1, 0));
}

#[test]
fn first_free_placement_takes_worse_rings() {
    // GPUs 0 and 1 share one NVLink, where the best pairs share two.
    let jobs = trace("0,100,2, 1,100,8,");
    let first_free = site(2, |settings| settings.policy.first_free = true);
    assert_eq!(figures(&jobs, &site(2, |_| {})).best_ring, Ratio { count: 2, of: 2 });
    assert_eq!(figures(&jobs, &first_free).best_ring, Ratio { count: 1, of: 2 });
    assert_eq!(figures(&jobs, &first_free).best_ring_on_shared_nodes, Ratio { count: 0, of: 1 });
}

#[test]
fn first_free_placement_takes_the_first_node_rather_than_the_tightest() {
    let jobs = trace("0,10,8, 0,100,7, 20,100,1, 21,100,8,");
    assert_eq!(starts(&jobs, &site(2, |_| {}))[3], 21);
    assert_eq!(starts(&jobs, &site(2, |settings| settings.policy.first_free = true))[3], 100);
}

#[test]
fn a_scattered_job_starts_sooner_and_has_no_best_ring() {
    let (jobs, packed) = (trace("0,100,6, 0,100,6, 1,100,4,"), site(2, |_| {}));
    assert_eq!(starts(&jobs, &packed), [0, 0, 100]);
    let last = replay(&jobs, &Site { scatter: true, ..packed }, |_| {}).outcomes[2].unwrap();
    assert_eq!((last.started.seconds(), last.nodes, last.has_best_ring), (1, 2, false));
}

/// A site whose slurm.conf has these lines.
fn configured(lines: &str) -> Site {
    let nodes = ("nodes", "NodeName=n1 CPUs=8 Gres=gpu:8 RealMemory=64\nDefMemPerCPU=1");
    let loaded = skerry_config::inspect_amended("/dev/null".as_ref(), &[nodes, ("test", lines)]);
    Site { settings: loaded.unwrap().settings, ..Site::default() }
}

const FAIR_SHARE: &str = "PriorityType=priority/multifactor\nPriorityWeightFairshare=1000";

#[test]
fn the_users_and_accounts_of_a_trace_take_part_in_fair_share() {
    for column in ["user", "account"] {
        let rows = "0,3600,8,greedy\n1,3600,8,greedy\n2,3600,8,modest";
        let jobs = read(&format!("submit_time,run_time,gpus,{column}\n{rows}"));
        assert_eq!(starts(&jobs, &configured("")), [0, 3600, 7200]);
        assert_eq!(starts(&jobs, &configured(FAIR_SHARE)), [0, 7200, 3600], "by {column}");
    }
}

#[test]
fn timers_do_not_keep_a_replay_going_for_a_job_that_can_never_start() {
    let site =
        configured(&format!("{FAIR_SHARE}\nPartitionName=p Nodes=n1 Default=YES State=DOWN"));
    assert_eq!(figures(&trace("0,5,1,"), &site).never_ran[0].failure, Failure::LeftWaiting);
}

#[test]
fn a_preempted_job_starts_again_or_goes_on() {
    let jobs = read("submit_time,run_time,cpus,partition\n0,100,8,low\n40,30,8,high");
    for (mode, ended, work) in [("REQUEUE", 170, 170.0), ("SUSPEND,GANG", 130, 130.0)] {
        let site = configured(&format!(
            "PreemptType=preempt/partition_prio\nPreemptMode={mode}\n\
             PartitionName=low Nodes=n1\nPartitionName=high Nodes=n1 PriorityTier=2"
        ));
        let replay = replay(&jobs, &site, |_| {});
        let ends = replay.outcomes.iter().map(|outcome| outcome.unwrap().ended.seconds());
        assert_eq!(Vec::from_iter(ends), [ended, 70], "{mode}");
        let all = Figures::of(&jobs, &replay);
        assert_eq!(all.utilisation.cpus.unwrap() * all.makespan, work, "{mode}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_job_is_accounted_for_and_the_work_is_that_of_the_trace(
        rows in prop::collection::vec((0..2000_u32, 0..900_u32, 1..40_u32, 0..20_u32), 1..40),
        backfill: bool,
        first_free: bool,
    ) {
        let text = rows.iter().map(|(at, run, gpus, limit)| format!("{at},{run},{gpus},{} ", limit * 60));
        let jobs = trace(&String::from_iter(text));
        let site = site(4, |it| (it.policy.backfill, it.policy.first_free) = (backfill, first_free));
        let mut done = 0;
        let all = Figures::of(&jobs, &replay(&jobs, &site, |count| done = count));
        let fitting = rows.iter().filter(|row| row.2 <= 32);
        let stranded: usize = all.never_ran.iter().map(|group| group.origins.len()).sum();
        prop_assert_eq!((all.ran, all.ran + stranded, done), (fitting.clone().count(), rows.len(), rows.len()));

        let cut = |run: u32, limit: u32| if limit == 0 { run } else { run.min(limit * 60) };
        let work: u32 = fitting.map(|&(_, run, gpus, limit)| gpus * cut(run, limit)).sum();
        let measured = all.utilisation.gpus.unwrap_or(0.0) * 32.0 * all.makespan;
        prop_assert!((measured - f64::from(work)).abs() < 1e-3, "{measured} of {work}");
        prop_assert_eq!(figures(&jobs, &site), all);
    }
}
