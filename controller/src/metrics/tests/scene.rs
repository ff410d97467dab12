//! A scheduler in virtual time, with the counters that the writer would keep.

use std::sync::Arc;
use std::time::Duration;

use skerry_config::{NodeConfig, Settings, Switch};
use skerry_model::*;
use skerry_scheduler::{History, Registration, Scheduler, Stored, Submission};

use crate::identity::Viewer;
use crate::metrics::{controller::Process, page_of};
use crate::statistics::Statistics;
use crate::view::{Site, View};

pub const ROOT: Caller = Caller { uid: Uid(0), is_admin: true };

struct NoHistory;

impl History for NoHistory {
    fn job(&self, _: JobId) -> Option<Job> {
        None
    }

    fn visit_array(&self, _: JobId, _: Option<&IndexSet>, _: &mut dyn FnMut(Job)) {}
}

pub struct Scene {
    pub scheduler: Scheduler,
    site: Arc<Site>,
    statistics: Statistics,
    now: Timestamp,
}

pub fn owner(uid: u32) -> Owner {
    Owner { uid: Uid(uid), user: format!("user{uid}"), ..Owner::default() }
}

/// For so many nodes, with so many GPUs on each.
pub fn request(uid: u32, nodes: u32, gpus: u32) -> Submission {
    let resources = Resources {
        nodes: Some(NodeRange { min: nodes, max: nodes }),
        gres_per_node: vec![format!("gpu:{gpus}").parse().unwrap()],
        memory: Some(MemoryRequest::PerNode(Megabytes(1024))),
        ..Resources::default()
    };
    let mut spec = JobSpec { resources: resources.into(), ..JobSpec::default() };
    (spec.name, spec.process.work_dir) = (format!("name{uid}").into(), "/".into());
    let (script, environment, dependencies) = Default::default();
    Submission {
        caller: Caller { uid: Uid(uid), is_admin: false },
        owner: owner(uid),
        groups: Vec::new(),
        spec,
        further_components: Vec::new(),
        script,
        environment,
        array: None,
        dependencies,
        hold: false,
    }
}

impl Scene {
    /// Nodes of eight GPUs of type `kind`, two under each leaf, in the partitions `main` and `spare`.
    pub fn new(nodes: u32, kind: &str) -> Self {
        let mut machine = skerry_topology::builtin("dgx-a100").unwrap();
        machine.gpus.iter_mut().for_each(|gpu| gpu.kind = Some(kind.into()));
        let names = Vec::from_iter((1..=nodes).map(|number| format!("n{number}")));
        let node = |name: &String| NodeConfig {
            machine: Some(machine.clone().into()),
            pretend: true,
            ..NodeConfig::new(name)
        };
        let main = Partition { is_default: true, ..Partition::new("main") };
        let mut settings = Settings {
            nodes: names.iter().map(node).collect(),
            partitions: vec![main, Partition::new("spare")],
            licenses: vec!["solver:2".parse().unwrap()],
            ..Settings::default()
        };
        let leaves = names.chunks(2).map(|pair| Switch {
            name: format!("leaf-{}", pair[0]),
            nodes: pair.iter().collect(),
            ..Switch::default()
        });
        let mut switches = Vec::from_iter(leaves);
        let below = switches.iter().map(|leaf| &leaf.name).collect();
        switches.push(Switch {
            name: "spine".into(),
            level: 1,
            switches: below,
            ..Switch::default()
        });
        settings.fabric.switches = switches;

        let (site, now) = (Arc::new(Site::new(settings)), Timestamp::from_seconds(1_000_000));
        let mut scheduler =
            Scheduler::restore(site.settings.clone(), Stored::default(), Box::new(NoHistory), now);
        for node in names {
            let (health, running, ended, running_steps, ended_steps) = Default::default();
            let registration = Registration {
                node,
                incarnation: 1,
                machine: machine.clone(),
                health,
                running,
                ended,
                running_steps,
                ended_steps,
            };
            scheduler.register(registration).unwrap();
        }
        let statistics = Statistics::default();
        statistics.recorder.note_free_bytes(1 << 30);
        Self { scheduler, site, statistics, now }
    }

    pub fn submit(&mut self, submission: Submission) {
        self.scheduler.submit(submission).unwrap();
        self.settle();
    }

    pub fn pass(&mut self, seconds: u64) {
        self.now = self.now.plus(Duration::from_secs(seconds));
        self.scheduler.advance(self.now);
        self.settle();
    }

    pub fn withhold(&mut self, node: &str, part: Part) {
        let (nodes, reason) = (node.parse().unwrap(), Some("it smokes".into()));
        let update = HealthUpdate { nodes, parts: vec![part], reason, requeue: false };
        self.scheduler.update_health(ROOT, &update).unwrap();
        self.settle();
    }

    pub fn settle(&mut self) {
        let (batch, recorder) = (self.scheduler.settle(), &self.statistics.recorder);
        recorder.count_batch(
            Duration::from_millis(2),
            batch.counts,
            &batch.started,
            &batch.changes,
        );
    }

    pub fn scrape_as(&self, viewer: &Viewer) -> String {
        let view = View {
            snapshot: self.scheduler.snapshot(),
            batch: 0,
            epoch: 0,
            founded: self.now,
            site: self.site.clone(),
            roll: Arc::default(),
        };
        let process = Process { started: self.now, backlog: 0, roster: Vec::new() };
        page_of(&view, &self.statistics, &process, viewer, self.now)
    }

    pub fn scrape(&self) -> String {
        self.scrape_as(&Viewer::default())
    }
}
