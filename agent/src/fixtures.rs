//! What the tests share.

use std::sync::Arc;

use nix::unistd::{getegid, geteuid};
use skerry_model::*;
use skerry_proto::dial::RunDir;
use skerry_proto::{Wire, v1};
use skerry_topology::{Gpu, Machine};

use crate::discovery::Hardware;
use crate::plan::Site;
use crate::{Local, NodeName};

/// Lets the test binary be a supervisor or a probe, as the first line of the real one's `main` does.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn take_over_if_asked() {
        crate::take_over_if_asked();
    }
    take_over_if_asked
};

pub fn attempt(job: u32) -> AttemptId {
    AttemptId { job: JobId(job), restarts: 0 }
}

/// A step of so many tasks on n1, with the CPUs and GPUs of `launch`.
pub fn step(launch: &Launch, number: u32, tasks: u32) -> Step {
    let NodeShare { cores, cpus, .. } = launch.share.clone();
    let (ranks, gpus) = (IndexSet::first_n(tasks), launch.share.gpu_set());
    Step {
        id: StepId { attempt: launch.attempt, number: StepNumber(number) },
        shares: vec![StepShare {
            node: "n1".into(),
            ranks,
            cores,
            cpus,
            gpus,
            ..StepShare::default()
        }],
        cpus_per_task: 1,
        ..Wire::from_wire(v1::Step { state: JobState::Running.to_wire(), ..Default::default() })
            .unwrap()
    }
}

/// One core of n1, for the user who runs the tests.
pub fn launch(job: u32) -> Launch {
    let (uid, gid) = (Uid(geteuid().as_raw()), Gid(getegid().as_raw()));
    Launch {
        attempt: attempt(job),
        owner: Arc::new(Owner { uid, gid, user: "alice".into(), group: "alice".into() }),
        spec: Arc::default(),
        script: ContentHash::default(),
        environment: ContentHash::default(),
        array: None,
        partition: "main".into(),
        started: Timestamp::from_seconds(1000),
        nodes: Arc::new(Hostlist::from_iter(["n1"])),
        tasks_per_node: Arc::new(vec![1]),
        cpus_per_node: Arc::new(vec![1]),
        position: 0,
        script_position: 0,
        share: NodeShare { cores: CoreSet::single(0), cpus: 1, ..NodeShare::default() },
        clock: AttemptClock { remaining: None, suspended: false },
        components: Vec::new(),
    }
}

pub fn local() -> Local {
    let machine = Machine::plain(2, 8, 1, Megabytes(1));
    Local {
        name: NodeName { node: "n1".into(), host: "head".into() },
        user: geteuid(),
        hardware: Hardware { machine, ..Hardware::default() },
        confiner: Default::default(),
        run_dir: RunDir("/run/skerry".into()),
        config_file: Some("/etc/slurm/slurm.conf".into()),
        started: Timestamp(0),
        port: 0,
    }
}

/// The controller credits the node with eight GPUs.
pub fn site(local: Local) -> Site {
    Site {
        cluster: "lab".into(),
        machine: Machine { gpus: vec![Gpu::default(); 8], ..local.hardware.machine.clone() },
        local: local.into(),
        welcome: Default::default(),
        kill_wait: Default::default(),
        propagate_limits: Vec::new(),
        bind_cores: false,
        pretend: false,
        export_nics: true,
        fence: None,
        is_fenced: false,
        topology_address: "leaf1.n1".into(),
        topology_pattern: "switch.node".into(),
    }
}
