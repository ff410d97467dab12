use std::sync::Arc;

use skerry_model::*;
use skerry_supervisor::protocol::Limit;
use skerry_supervisor::stream::TaskLaunch;
use skerry_topology::{GpuPort, Machine};

use super::*;
use crate::discovery::Processors;
use crate::fixtures;
use crate::plan::Site;

/// A step on two sockets of four cores, with two of the node's four GPUs next to each.
struct Case {
    threads: u32,
    cores: &'static str,
    gpus: &'static [u32],
    tasks: u32,
    cpus_per_task: u32,
    gpus_per_task: Option<u32>,
    is_pretend: bool,
    is_fenced: bool,
    launch: StepLaunch,
}

fn tasks(tasks: u32, cpus_per_task: u32) -> Case {
    let ranks = (10..).take(tasks as usize).map(|rank| TaskLaunch { rank, ..Default::default() });
    let launch = StepLaunch { tasks: ranks.collect(), ..StepLaunch::default() };
    let (threads, cores, gpus) = (1, "0-7", &[0, 1, 2, 3]);
    Case {
        threads,
        cores,
        gpus,
        tasks,
        cpus_per_task,
        gpus_per_task: None,
        is_pretend: false,
        is_fenced: false,
        launch,
    }
}

impl Case {
    fn with(mut self, variables: &str) -> Self {
        self.launch.environment = variables.split_whitespace().map(Vec::from).collect();
        self
    }

    fn site(&self) -> Site {
        let mut local = fixtures::local();
        // With no sysfs, each CPU is a core, and consecutive ones stand for a core's threads.
        local.hardware.processors = Processors::read("/nonexistent".as_ref(), 0..8 * self.threads);
        let mut site = Site { bind_cores: true, pretend: self.is_pretend, ..fixtures::site(local) };
        site.machine =
            Machine { gpus: site.machine.gpus, ..Machine::plain(2, 4, self.threads, Megabytes(1)) };
        let port = |cores: &str| {
            let (gpu_links, nic_links) = Default::default();
            GpuPort { numa_node: 0, cores: cores.parse().unwrap(), gpu_links, nic_links }
        };
        site.machine.wiring.ports = ["0-3", "0-3", "4-7", "4-7"].map(port).into();
        site.is_fenced = self.is_fenced;
        site.propagate_limits = vec!["STACK".into()];
        site
    }

    fn plan(&self, cpu_bind: &str, gpu_bind: &str) -> Result<StepPlan> {
        let mut job = fixtures::launch(7);
        job.share.cores = self.cores.parse().unwrap();
        job.share.cpus = job.share.cores.len() * self.threads;
        job.share.gpus = vec![GpuGrant { kind: None, gpus: self.gpus.iter().copied().collect() }];
        let Self { cpus_per_task, gpus_per_task, .. } = *self;
        let step = Step { cpus_per_task, gpus_per_task, ..fixtures::step(&job, 3, self.tasks) };
        let (cpu_bind, gpu_bind) = (cpu_bind.into(), gpu_bind.into());
        let launch = StepLaunch { cpu_bind, gpu_bind, ..self.launch.clone() };
        let terms = Terms { launch: job, site: Arc::new(self.site()) };
        plan(&launch.encode_to_vec(), &step, &terms, [127, 0, 0, 9].into())
    }

    fn cpus(&self, bind: &str) -> String {
        let placements = self.plan(bind, "").unwrap().placements;
        let sets = placements.into_iter().map(|task| IndexSet::from_iter(task.cpus).to_string());
        Vec::from_iter(sets).join(" ")
    }

    fn gpus(&self, bind: &str) -> String {
        let plan = self.plan("", bind).unwrap();
        let seen = |task| variable(&plan, task, "CUDA_VISIBLE_DEVICES").unwrap_or("-".into());
        Vec::from_iter((0..self.tasks as usize).map(seen)).join(" ")
    }

    fn reports(&self, cpu_bind: &str, gpu_bind: &str) -> String {
        let placements = self.plan(cpu_bind, gpu_bind).unwrap().placements;
        String::from_utf8(placements.into_iter().flat_map(|task| task.report).collect()).unwrap()
    }

    /// Takes words of the form `NAME=VALUE`, or `NAME` for one that must be unset.
    #[track_caller]
    fn last_task_sees(&self, expected: &str) {
        let plan = self.plan("", "").unwrap();
        for word in expected.split_whitespace() {
            let (name, value) = word.split_once('=').map_or((word, None), |it| (it.0, Some(it.1)));
            assert_eq!(variable(&plan, self.tasks as usize - 1, name).as_deref(), value, "{name}");
        }
    }
}

fn variable(plan: &StepPlan, task: usize, name: &str) -> Option<String> {
    let all = [plan.launch.environment.clone(), plan.placements[task].environment.clone()];
    Inherited::from(all.concat()).get(name).map(|value| String::from_utf8_lossy(value).into())
}

#[test]
fn tasks_are_bound_by_default_only_to_what_they_use_up() {
    assert_eq!(tasks(4, 2).cpus(""), "0-1 2-3 4-5 6-7");
    assert_eq!(tasks(2, 1).cpus(""), "0-3 4-7");
    assert_eq!(tasks(3, 1).cpus(""), "0-7 0-7 0-7");
    assert_eq!(Case { cores: "2,5", ..tasks(1, 1) }.cpus(""), "2,5");
    assert_eq!(Case { cores: "2,5", ..tasks(2, 1) }.cpus("none"), "2,5 2,5");
    assert_eq!(Case { threads: 2, cores: "0-2", ..tasks(3, 1) }.cpus(""), "0-1 2-3 4-5");
    assert_eq!(Case { threads: 2, cores: "0", ..tasks(2, 1) }.cpus(""), "0 1");
    assert_eq!(Case { is_pretend: true, ..tasks(1, 8) }.cpus("cores"), "");
}

#[test]
fn tasks_spread_over_sockets_unless_the_distribution_says_otherwise() {
    assert_eq!(tasks(4, 1).cpus("cores"), "0 2 4 6");
    assert_eq!(tasks(4, 1).cpus("sockets"), "0-3 0-3 4-7 4-7");
    assert_eq!(tasks(3, 1).cpus("rank_ldom"), "0-3 4-7 0-3");
    let dealt = |how: &str| tasks(3, 2).with(&format!("SLURM_DISTRIBUTION={how}")).cpus("cores");
    assert_eq!(dealt("block:block"), "0-1 2-3 4-5");
    assert_eq!(dealt("block:cyclic,pack"), "0-1 4-5 2-3");
    assert_eq!(dealt("cyclic:fcyclic"), "0,4 1,5 2,6");
    assert_eq!(Case { cores: "3-4", ..tasks(3, 1) }.cpus("cores"), "3 4 3");
}

#[test]
fn tasks_share_a_core_only_if_they_must() {
    let threaded = |count, width| Case { threads: 2, cores: "0-3", ..tasks(count, width) };
    assert_eq!(threaded(2, 3).cpus("threads"), "0-2 4-6");
    assert_eq!(threaded(2, 3).cpus("cores"), "0-3 4-7");
    assert_eq!(threaded(5, 1).cpus("threads"), "0 1 3 4 6");
    assert_eq!(threaded(2, 2).with("SLURM_THREADS_PER_CORE=1").cpus(""), "0,2 4,6");
}

#[test]
fn a_list_stays_within_the_step() {
    let case = Case { cores: "2-5", ..tasks(3, 1) };
    assert_eq!(case.cpus("map_cpu:5,2"), "5 2 5");
    assert_eq!(case.cpus("mask_cpu:0f*2,f0"), "2-3 2-3 4-5");
    assert_eq!(case.cpus("map_ldom:1,0"), "4-5 2-3 4-5");
    let refusal = case.plan("map_cpu:2,7", "").unwrap_err().to_string();
    assert!(
        refusal.contains("task 1 would get none of the step's CPUs, which are 2-5 (mask 0x3c)")
    );
    assert!(Case { is_pretend: true, ..case }.plan("map_cpu:2,7", "").is_ok());
}

#[test]
fn each_gpu_binding_gives_what_it_says() {
    assert_eq!(tasks(2, 4).gpus(""), "0,1,2,3 0,1,2,3");
    assert_eq!(tasks(2, 4).gpus("per_task:2"), "0,1 2,3");
    assert_eq!(tasks(8, 1).gpus("single:2"), "0 0 1 1 2 2 3 3");
    assert_eq!(tasks(3, 1).gpus("closest"), "0,1 0,1 2,3");
    assert_eq!(tasks(3, 1).gpus("mask_gpu:0x9,6"), "0,3 1,2 0,3");
    assert_eq!(Case { gpus: &[1, 3], ..tasks(3, 1) }.gpus("map_gpu:1,0,2"), "3 1 1");
    assert_eq!(Case { gpus: &[], ..tasks(2, 1) }.gpus("single:1"), "- -");
    let own = Case { gpus_per_task: Some(1), ..tasks(4, 2) };
    assert_eq!((own.gpus(""), own.gpus("none").len()), ("0 1 2 3".into(), 31));
}

#[test]
fn a_task_gets_the_gpu_next_to_its_cores() {
    let cyclic = tasks(4, 2).with("SLURM_DISTRIBUTION=block:cyclic");
    assert_eq!(cyclic.gpus("per_task:1"), "0 2 1 3");
    let lopsided = Case { cores: "2-4", gpus: &[0, 2, 3], ..tasks(3, 1) };
    assert_eq!(lopsided.gpus("per_task:1"), "0 3 2");
    assert_eq!(Case { cores: "0-1", gpus: &[2, 3], ..tasks(2, 1) }.gpus("closest"), "2,3 2,3");
}

#[test]
fn bindings_are_reported_if_asked_or_if_they_fall_short() {
    assert_eq!(tasks(4, 2).reports("cores", "single:1"), "");
    assert_eq!(
        Case { cores: "4-5", gpus: &[2], ..tasks(1, 2) }.reports("v", "verbose,closest"),
        "cpu-bind=MASK - n1, task 10  0: mask 0x30 set\n\
         gpu-bind: usable_gres=0x4; bit_alloc=0x4; local_inx=0; global_list=2; local_list=2\n"
    );
    let short = Case { gpus: &[0, 1], cores: "0-2", ..tasks(3, 1) };
    assert_eq!(short.gpus("per_task:1"), "0 1 0");
    assert!(
        short.reports("", "per_task:1").starts_with("skerry: warning: n1: task 12: Not enough")
    );
    assert!(short.reports("", "map_gpu:0,5").contains("task 11: --gpu-bind names GPU 5"));
}

#[test]
fn a_task_knows_its_job_its_step_and_its_place() {
    let mut case = Case { gpus_per_task: Some(2), ..tasks(2, 4) }.with("A=x=y SLURM_NTASKS=9");
    (case.launch.umask, case.launch.world.position) = (0o27, 5);
    case.last_task_sees(
        "A=x=y SLURM_JOB_ID=7 SLURM_STEP_ID=3 SLURM_NTASKS=2 SLURM_STEP_NODELIST=n1 SLURM_PROCID=11
         SLURM_LOCALID=1 SLURM_NODEID=5 SLURM_GTIDS=10,11 SLURM_CPUS_ON_NODE=8 SLURM_GPUS_ON_NODE=4
         SLURM_STEP_GPUS=2,3 SLURM_UMASK=0027 SLURM_LAUNCH_NODE_IPADDR=127.0.0.9 SKERRY_TASK_CORES=4-7
         SLURM_CPU_BIND_LIST=0xf,0xf0 SLURM_CPU_BIND SLURM_JOB_GPUS ENVIRONMENT",
    );
    case.launch.overrides = vec!["SLURM_NTASKS=5".into()];
    case.last_task_sees("SLURM_NTASKS=5");
}

#[test]
fn the_task_that_ran_srun_does_not_leak_into_its_step() {
    let outer = "SLURM_JOB_ID=7 SLURM_JOB_NAME=bash SLURM_STEP_ID=0 PMI_FD=3 PMIX_MCA_psec=none
        CUDA_VISIBLE_DEVICES=1 SLURM_STEP_GPUS=1 SLURM_CPU_BIND_LIST=0x1";
    Case { gpus: &[], ..tasks(3, 1) }.with(outer).last_task_sees(
        "SLURM_JOB_NAME=bash PMIX_MCA_psec=none PMI_FD CUDA_VISIBLE_DEVICES SLURM_STEP_GPUS
         SLURM_CPU_BIND_LIST",
    );
    tasks(1, 1).with("SLURM_JOB_ID=6 SLURM_JOB_NAME=other").last_task_sees("SLURM_JOB_NAME=");
}

#[test]
fn a_launch_is_held_to_its_grant_and_the_sites_limits() {
    let mut case = tasks(2, 1);
    case.launch.limits = ["CORE", "STACK"].map(|it| Limit { name: it.into(), soft: None }).into();
    assert_eq!(case.plan("", "").unwrap().launch.limits, case.launch.limits[1..]);
    assert!(case.plan("sideways", "").unwrap_err().to_string().starts_with("--cpu-bind: "));
    case.tasks = 1;
    assert_eq!(
        case.plan("", "").unwrap_err().to_string(),
        "step 7.3 has 1 tasks on this node, not 2"
    );
}

#[test]
fn a_component_goes_by_its_leaders_id() {
    let leader = "SLURM_JOB_ID=6 SLURM_JOB_NODELIST=n2 SLURM_JOB_ID_HET_GROUP_1=7";
    tasks(1, 1).with(leader).last_task_sees("SLURM_JOB_ID=6 SLURM_JOB_NODELIST=n1");
}

#[test]
fn a_task_is_told_the_binding_that_was_asked_for_even_if_it_is_not_bound() {
    let plan = Case { is_pretend: true, ..tasks(1, 1) }.plan("map_cpu:1,2,v", "").unwrap();
    let seen = |end| variable(&plan, 0, &format!("SLURM_CPU_BIND{end}")).unwrap();
    let expected = ["verbose,map_cpu:1,2", "map_cpu:", "1,2", "verbose"];
    assert_eq!(["", "_TYPE", "_LIST", "_VERBOSE"].map(seen), expected);
}

#[test]
fn behind_a_fence_a_task_is_pointed_at_its_place_among_the_jobs_gpus() {
    let case = Case { gpus: &[2, 3], is_fenced: true, ..tasks(2, 1) };
    let plan = case.plan("", "map_gpu:1,0").unwrap();
    assert!(plan.launch.environment.contains(&b"CUDA_VISIBLE_DEVICES=0,1".into()));
    for (task, (visible, own)) in plan.placements.iter().zip([(1, 3), (0, 2)]) {
        assert!(task.environment.contains(&format!("CUDA_VISIBLE_DEVICES={visible}").into()));
        assert!(task.environment.contains(&format!("SLURM_STEP_GPUS={own}").into()));
    }
}
