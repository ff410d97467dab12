//! Watches the node's health.
//!
//! Each [`Source`] looks at one thing, on a thread of the [`Monitor`]. The recorder drops repeats,
//! enters the rest in the book, which is kept in the spool, and then offers it to the link.

mod book;
mod explain;
mod logs;
mod monitor;
mod program;
mod recorder;
mod repeats;
mod rules;
mod source;
mod storage;
mod xids;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use skerry_config::{FreeSpace, HealthProgram, HealthSettings, NodeConfig, Settings, expand_path};
use skerry_model::Megabytes;

pub use self::explain::{Explanation, explain};
use self::logs::{Log, LogSource, Need};
pub(crate) use self::monitor::Monitor;
use self::program::ProgramSource;
use self::recorder::Recorder;
use self::rules::Rules;
pub use self::rules::Ruling;
pub use self::source::{Observation, Source, Xid};
use self::storage::{Demand, StorageSource};
use crate::Local;
use crate::jobs::Jobs;

/// With less, a job's script may not fit.
const SPOOL_ROOM: FreeSpace = FreeSpace::Size(Megabytes(1));

/// What the node's configuration and discovery say is to be watched.
pub(crate) struct Watch<'a> {
    local: &'a Local,
    node: NodeConfig,
    settings: &'a HealthSettings,
}

impl<'a> Watch<'a> {
    pub fn new(local: &'a Local, settings: &'a Settings) -> Self {
        let node = settings.nodes.iter().find(|node| node.name == local.name.node).cloned();
        let node = node.unwrap_or_else(|| NodeConfig::new(&local.name.node));
        Self { local, node, settings: &settings.agent.health }
    }

    /// `sources` are those of the devices that discovery found.
    pub fn start(&self, jobs: &Jobs, mut sources: Vec<Box<dyn Source>>) -> Result<Monitor> {
        let spool = jobs.spool();
        sources.extend(self.logs().map(boxed));
        sources.extend(self.storage(spool.path()).map(boxed));
        sources.extend(self.program(jobs).map(boxed));
        // A path that is listed twice is watched once.
        let mut names = BTreeSet::new();
        sources.retain(|source| names.insert(source.name()));
        let (names, rules) = (Vec::from_iter(names), Rules::new(self.settings));
        Monitor::start(Recorder::open(spool.health(), spool.incarnation(), &names, rules), sources)
    }

    /// A login node has nothing to withhold.
    pub fn nothing(&self, jobs: &Jobs) -> Result<Monitor> {
        let (spool, rules) = (jobs.spool(), Rules::new(self.settings));
        Monitor::start(Recorder::open(spool.health(), spool.incarnation(), &[], rules), Vec::new())
    }

    fn expand(&self, path: &Path) -> PathBuf {
        expand_path(path, &self.local.name.node, &self.local.name.host)
    }

    fn logs(&self) -> impl Iterator<Item = LogSource> {
        let found = &self.local.hardware.machine;
        // Where discovery found no GPUs, those of a description may still have addresses.
        let machine =
            self.node.machine.as_deref().filter(|_| found.gpus.is_empty()).unwrap_or(found);
        let addresses = Vec::from_iter(machine.gpus.iter().map(|gpu| gpu.address));
        let period = Duration::from_millis(if addresses.is_empty() { 5000 } else { 200 });
        let log = |named: Option<PathBuf>, usual: &str, need| match named {
            Some(path) => Some(Log { path, period, need: Need::Configured }),
            // The machine's own logs say nothing of pretend hardware.
            None if self.node.pretend => None,
            None => Some(Log { path: self.node.sources.root().join(usual), period, need }),
        };
        let need = if found.gpus.is_empty() { Need::Optional } else { Need::Expected };
        let kernel = log(self.node.sources.kernel_log.clone(), "dev/kmsg", need);
        let named = self.settings.fabric_manager_log.as_ref().map(|path| self.expand(path));
        let fabric = log(named, "var/log/fabricmanager.log", Need::Optional);
        // Nodes without GPUs share the cluster's keys, but run no Fabric Manager.
        let logs = kernel.into_iter().chain(fabric.filter(|_| !addresses.is_empty()));
        logs.map(move |log| LogSource::new(log, Rules::new(self.settings), addresses.clone()))
    }

    fn storage(&self, spool: &Path) -> impl Iterator<Item = StorageSource> {
        let HealthSettings { mounts, disks, .. } = self.settings;
        let mounts = mounts.iter().map(|path| (self.expand(path), Demand::Mounted));
        let disks = disks.iter().map(|(path, least)| (self.expand(path), Demand::Free(*least)));
        let all = mounts.chain(disks).chain([(spool.to_owned(), Demand::Free(SPOOL_ROOM))]);
        all.map(|(path, demand)| StorageSource::new(path, demand, self.settings))
    }

    fn program(&self, jobs: &Jobs) -> Option<ProgramSource> {
        let Local { name, run_dir, config_file, .. } = self.local;
        let path = self.settings.program.path.as_ref().map(|path| self.expand(path));
        // So that the program's `scontrol` finds this cluster.
        let mut variables = vec![
            ("SLURMD_NODENAME", name.node.clone().into()),
            ("SKERRY_RUN_DIR", run_dir.0.clone().into()),
        ];
        variables.extend(config_file.clone().map(|file| ("SLURM_CONF", file.into())));
        let settings = HealthProgram { path, ..self.settings.program.clone() };
        let directory = jobs.directory();
        ProgramSource::new(settings, &name.node, variables, move || directory.occupancy())
    }
}

fn boxed(source: impl Source + 'static) -> Box<dyn Source> {
    Box::new(source)
}
