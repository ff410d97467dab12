//! Views of jobs and nodes for the tests of listings.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use skerry_model::*;

pub const STARTED: Timestamp = Timestamp(1_700_000_000_000);

pub fn words(line: &[&str]) -> Vec<OsString> {
    line.iter().map(OsString::from).collect()
}

/// A job of alice's that waits for one CPU in `gpu`, after `change` has had its way.
pub fn waiting(id: u32, change: impl FnOnce(&mut Job, &mut JobSpec, &mut Resources)) -> JobView {
    let owner = Owner { uid: Uid(2001), gid: Gid(2001), user: "alice".into(), group: "lab".into() };
    let process = Process { work_dir: "/scratch".into(), ..Process::default() };
    let partitions = vec!["gpu".into()];
    let mut spec = JobSpec { name: "train".into(), partitions, process, ..JobSpec::default() };
    let mut resources = Resources::default();
    let mut job = Job {
        id: JobId(id),
        owner: Arc::new(owner),
        spec: Arc::default(),
        script: ContentHash::default(),
        environment: ContentHash::default(),
        array: None,
        component: None,
        state: JobState::Pending,
        submitted: STARTED,
        eligible: None,
        hold: None,
        fixed_priority: None,
        site_factor: 0,
        admin_comment: Text::default(),
        requeue_cause: Text::default(),
        early_faults: 0,
        promise: None,
        dependencies: Dependencies::default(),
        restarts: 0,
        run: None,
        ending: None,
    };
    change(&mut job, &mut spec, &mut resources);
    job.spec = Arc::new(JobSpec { resources: Arc::new(resources), ..spec });
    JobView {
        reason: job.ending.as_ref().map_or(Reason::Priority, |ending| ending.reason),
        job: Arc::new(job),
        explanation: Text::default(),
        priority: 1,
        time_limit: TimeLimit::Minutes(90),
        requested_billing: None,
        requested: Totals { nodes: 1, tasks: 1, cpus: 1, memory: Megabytes(1024), gpus: 0 },
        expected_start: None,
        preemptable_from: None,
        cut_short_at: None,
        planned_nodes: Hostlist::default(),
        unavailable_nodes: Arc::default(),
    }
}

pub fn array(id: u32, tasks: &str) -> JobView {
    let ArrayRequest { tasks, throttle } = tasks.parse().unwrap();
    let (shape, dropped) = (ArrayShape::of(&tasks), 0);
    let tasks = ArrayTasks::Waiting(tasks);
    let member = ArrayMember { array_id: JobId(id), tasks, shape, throttle, dropped };
    waiting(id, |job, _, _| job.array = Some(Box::new(member)))
}

/// Gives the job two cores, 2G and two GPUs on each of these nodes.
pub fn start(job: &mut Job, nodes: &[&str]) {
    let share = |node: &&str| NodeShare {
        node: node.to_string(),
        tasks: 1,
        cores: IndexSet::first_n(2),
        cpus: 2,
        memory: Megabytes(2048),
        gpus: vec![GpuGrant { kind: Some("a100".into()), gpus: GpuSet::first_n(2) }],
        ..NodeShare::default()
    };
    job.state = JobState::Running;
    job.run = Some(Box::new(Run {
        script_position: 0,
        hooks: Default::default(),
        billing: None,
        priority: None,
        partition: "gpu".into(),
        started: STARTED,
        shares: nodes.iter().map(share).collect(),
        suspension_changed: None,
        time_suspended: Duration::ZERO,
        preemption: None,
        drawn_in: false,
        backfilled: false,
        resized: None,
        full_request: None,
        notice: None,
        steps: Vec::new(),
        next_step: Default::default(),
        step_exit: Default::default(),
        lacked_memory: false,
    }));
}

/// A job that was killed after 65 seconds on two nodes.
pub fn killed(id: u32) -> JobView {
    waiting(id, |job, _, _| {
        start(job, &["n1", "n2"]);
        let at = STARTED.plus(Duration::from_secs(65));
        let ending = Ending::new(at, JobState::Failed, Reason::RaisedSignal);
        job.state = ending.state;
        job.ending = Some(Box::new(Ending { exit: ExitStatus { code: 0, signal: 9 }, ..ending }));
    })
}

/// Four idle nodes of eight GPUs in `gpu`, of which the first two are in `debug` too.
pub fn cluster() -> ClusterView {
    let node = |number: u32| NodeView {
        record: NodeRecord { name: format!("n{number}"), ..NodeRecord::default() },
        contact: Contact::Connected,
        address: format!("n{number}"),
        hostname: format!("n{number}"),
        port: 6818,
        sockets: 2,
        cores_per_socket: 8,
        threads_per_core: 1,
        memory: Megabytes(65_536),
        tmp_disk: Megabytes(0),
        weight: 1,
        features: Vec::new(),
        gpus: vec![GpuGrant { kind: Some("a100".into()), gpus: GpuSet::first_n(8) }],
        gres: Vec::new(),
        pretend: false,
        partitions: ["gpu"]
            .into_iter()
            .chain((number < 3).then_some("debug"))
            .map(Into::into)
            .collect(),
        allocated_cpus: 0,
        allocated_memory: Megabytes(0),
        allocated_gpus: GpuSet::default(),
        allocated_gres: Vec::new(),
        only_completing: false,
        completing: false,
        reservation: String::new(),
        maintenance: false,
        awaited_since: None,
        last_busy: None,
        load: None,
    };
    let gpu = Partition { is_default: true, ..Partition::new("gpu") };
    let debug = Partition { max_time: TimeLimit::Minutes(30), ..Partition::new("debug") };
    let (nodes, partitions) = ((1..=4).map(node).collect(), vec![gpu, debug]);
    ClusterView { name: "test".into(), nodes, partitions, ..ClusterView::default() }
}
