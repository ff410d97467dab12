//! What this machine's cgroups can hold a job to, and the cgroups that each job is to have. The
//! supervisor makes them.

mod fence;
mod ground;
mod memory;
mod mounts;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use nix::unistd::geteuid;
use ring::digest::{SHA256, digest};
use skerry_config::Confinement;
use skerry_model::{AttemptId, Launch, Megabytes, Unconfined};
use skerry_supervisor::cgroup::files;
use skerry_supervisor::protocol::{Cgroups, Group, MemoryLimit};
use skerry_topology::Machine;

pub use self::fence::Fence;
use self::ground::Ground;
use self::trial::{Duty, bare_group};
use crate::discovery::Hardware;
use crate::plan::Site;
use crate::spool::Spool;

/// The default confines nothing.
#[derive(Default)]
pub struct Confiner {
    rules: Confinement,
    grounds: Vec<Ground>,
    homes: Vec<PathBuf>,
    /// Begins the name of each of this agent's cgroups, and of no other agent's.
    prefix: String,
    /// The position among `grounds` of the one that sees to each.
    duties: BTreeMap<Duty, usize>,
    /// Asked for, and not to be had.
    gaps: BTreeSet<Duty>,
    /// The GPUs that the controller last told of have no devices to deny.
    lacks_fence: AtomicBool,
}

impl Confiner {
    /// Clears away the cgroups of attempts that are not in the spool, and logs what it can confine. It
    /// blocks, and must come before the agent has children.
    pub fn start(
        rules: Confinement,
        unit: Option<&str>,
        node: &str,
        spool: &Spool,
    ) -> Result<Self> {
        let grounds = Ground::find(unit)?;
        grounds.iter().try_for_each(Ground::settle)?;
        let homes = grounds.iter().filter_map(Ground::home).collect();
        let hash = digest(&SHA256, spool.path().as_os_str().as_bytes());
        let hash = String::from_iter(hash.as_ref().iter().take(4).map(|it| format!("{it:02x}")));
        let prefix = format!("skerry-{node}-{hash}-");
        let mut confiner = Self { rules, grounds, homes, prefix, ..Self::default() };
        if !confiner.rules.uses_cgroups {
            tracing::info!("jobs are not confined: the configuration asks for no cgroups");
        } else if !geteuid().is_root() {
            tracing::warn!("jobs are not confined: the agent does not run as root");
            confiner.gaps = confiner.wanted().collect();
        } else {
            confiner.clear_strays(&spool.attempts()?);
            confiner.assign_duties();
        }
        Ok(confiner)
    }

    fn wanted(&self) -> impl Iterator<Item = Duty> + use<> {
        let Confinement { cores, memory, swap, devices, .. } = self.rules;
        let all = [
            (Duty::Processes, true),
            (Duty::Cores, cores),
            (Duty::Memory, memory || swap),
            (Duty::Swap, swap),
            (Duty::Devices, devices),
        ];
        all.into_iter().filter_map(|(duty, is_wanted)| is_wanted.then_some(duty))
    }

    fn assign_duties(&mut self) {
        let (name, mut done) = (format!("{}trial", self.prefix), Vec::new());
        for duty in self.wanted() {
            // Only v2 kills all at once, and v1 denies a device without loading a program.
            let prefers_v1 = self.rules.prefers_v1.unwrap_or(duty != Duty::Processes);
            match duty.assign(&self.grounds, &name, prefers_v1) {
                Ok(position) => {
                    self.duties.insert(duty, position);
                    done.push(format!("{} (v{})", duty.name(), 1 + u8::from(self.is_on_v2(duty))));
                }
                Err(_) if duty == Duty::Swap && !has_swap() => {}
                Err(why) => {
                    tracing::warn!("cannot confine {}: {why}", duty.name());
                    self.gaps.insert(duty);
                }
            }
        }
        if self.rules.swappiness.is_some() && self.is_on_v2(Duty::Swap) {
            tracing::warn!("MemorySwappiness has no effect here, since cgroup v2 lacks it");
        }
        self.rules.swap &= self.duties.contains_key(&Duty::Swap);
        match done.is_empty() {
            true => tracing::warn!("jobs are not confined: no cgroup can be made"),
            false => tracing::info!("jobs are confined by cgroups: {}", done.join(", ")),
        }
    }

    fn is_on_v2(&self, duty: Duty) -> bool {
        let ground = self.duties.get(&duty).and_then(|&position| self.grounds.get(position));
        ground.is_some_and(|ground| ground.hierarchy.is_unified())
    }

    fn name_of(&self, attempt: AttemptId) -> String {
        format!("{}job_{}.{}", self.prefix, attempt.job, attempt.restarts)
    }

    /// They are left when a spool is lost. What runs in them holds resources that nobody counts.
    fn clear_strays(&self, known: &[AttemptId]) {
        const ROUNDS: usize = 100;
        let known = BTreeSet::from_iter(known.iter().map(|&attempt| self.name_of(attempt)));
        let strays = self.grounds.iter().flat_map(|ground| {
            let names = files::children(&ground.folder);
            let names = names.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
            let freezes = ground.hierarchy.is_unified() || ground.hierarchy.has("freezer");
            names
                .filter(|name| name.starts_with(&self.prefix) && !known.contains(name))
                .map(move |name| Group { freezes, ..bare_group(ground, &name) })
        });
        let strays = Cgroups { groups: strays.collect() };
        for _ in 0..ROUNDS {
            if strays.dissolve() {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        tracing::warn!("processes of forgotten jobs do not die: {:?}", strays.members());
    }

    /// For the heartbeat.
    pub fn unconfined(&self) -> Unconfined {
        let lacks = |duty| self.gaps.contains(&duty);
        Unconfined {
            processes: lacks(Duty::Processes),
            cores: lacks(Duty::Cores),
            memory: lacks(Duty::Memory),
            swap: lacks(Duty::Swap),
            devices: lacks(Duty::Devices) || self.lacks_fence.load(Ordering::Relaxed),
        }
    }

    pub fn oom_kills_step(&self) -> bool {
        self.rules.oom_kills_step
    }

    /// None where jobs may open every GPU. `managed` is the node as the controller sees it.
    pub fn fence(&self, managed: &Machine, found: &Hardware) -> Option<Fence> {
        if !self.duties.contains_key(&Duty::Devices) || managed.gpus.is_empty() {
            return None;
        }
        let fence = Fence::around(&managed.gpus, &found.machine.gpus, found.sources.root());
        let was_lacking = self.lacks_fence.swap(fence.is_err(), Ordering::Relaxed);
        if let (Err(why), false) = (&fence, was_lacking) {
            tracing::warn!("cannot confine devices: {}", skerry_model::Text::from(why.as_str()));
        }
        fence.ok()
    }

    /// Where a supervisor is to move. systemd makes a unit's cgroup afresh when the unit restarts.
    pub fn homes(&self) -> Vec<Vec<u8>> {
        if !self.homes.iter().all(|home| home.exists()) {
            let settled = self.grounds.iter().try_for_each(Ground::settle);
            let mut duties = self.duties.iter().filter_map(|(duty, &position)| {
                Some((self.grounds.get(position)?, duty.v2_controller()?))
            });
            let restored = settled.and(duties.try_for_each(|(ground, it)| ground.hand_down(it)));
            restored.unwrap_or_else(|error| tracing::warn!("the jobs' unit is gone: {error}"));
        }
        self.homes.iter().map(|home| home.clone().into_os_string().into_vec()).collect()
    }

    /// For what a job or a step has been given on this node.
    pub fn memory_limit(&self, given: Megabytes, site: &Site) -> MemoryLimit {
        // Slurm counts a node that is configured without its memory as 1 MB.
        let is_known = site.machine.memory > Megabytes(1);
        let node = if is_known { &site.machine } else { &site.local.hardware.machine };
        let given = (is_known && self.rules.counts_memory).then_some(given);
        memory::limit(given, node.memory, &self.rules)
    }

    /// `cpus` are the job's, or none if it is not bound.
    pub fn cgroups_of(&self, launch: &Launch, cpus: &[u32], site: &Site) -> Cgroups {
        let (name, mut groups) = (self.name_of(launch.attempt), BTreeMap::new());
        for (duty, &position) in self.duties.iter().filter(|_| !site.pretend) {
            let Some(ground) = self.grounds.get(position) else { continue };
            let bare = bare_group(ground, &name);
            let mut group = groups.remove(&position).unwrap_or_else(|| bare.clone());
            match (duty, &site.fence) {
                (Duty::Processes, _) => group.freezes = true,
                (Duty::Cores, _) => group.cpus = cpus.into(),
                (Duty::Memory, _) => {
                    group.memory = Some(self.memory_limit(launch.share.memory, site));
                }
                (Duty::Devices, Some(fence)) => {
                    group.denied = fence.denied_to(launch.share.gpu_set());
                }
                (Duty::Devices | Duty::Swap, _) => {}
            }
            groups.extend((group != bare).then_some((position, group)));
        }
        Cgroups { groups: groups.into_values().collect() }
    }
}

fn has_swap() -> bool {
    std::fs::read_to_string("/proc/swaps").is_ok_and(|table| table.lines().count() > 1)
}
