//! The one or two clusters that the options describe.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use skerry_config::{Loaded, NodeConfig, NoticeKind};
use skerry_model::{Megabytes, MemoryRequest, Text};
use skerry_sim::{Ask, Site, Trace};

use crate::client::Client;
use crate::own::up::Layout;

const USUAL_HARDWARE: &str = "dgx-a100";

#[derive(clap::Args)]
#[group(skip)]
#[command(
    next_help_heading = "Cluster (give --config, --nodes or --hardware twice to compare two)"
)]
pub struct Options {
    /// A slurm.conf [default: the one that the daemons would find]
    #[arg(long, value_name = "FILE", conflicts_with = "nodes")]
    config: Vec<PathBuf>,
    /// So many equal nodes, in one partition without limits
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    nodes: Vec<u16>,
    /// Each of those nodes: a built-in name, NCCL's XML, or the output of `nvidia-smi topo -m` [default: dgx-a100]
    #[arg(long, value_name = "NAME|FILE", requires = "nodes")]
    hardware: Vec<PathBuf>,
    /// Add a line to the configuration, such as PriorityType=priority/multifactor
    #[arg(long, value_name = "LINE")]
    set: Vec<String>,
    /// Compare with the configuration that also has this line, such as Placement=first-free
    #[arg(long, value_name = "LINE")]
    versus: Vec<String>,
    /// Let a job that gives only a count of GPUs take them from any number of nodes
    #[arg(long)]
    scatter: bool,
}

pub struct Candidate {
    pub name: String,
    pub site: Site,
    pub notes: Vec<String>,
}

/// The one for this side of a comparison, or the one for both.
fn pick<T>(given: &[T], side: usize) -> Option<&T> {
    given.get(side).or(given.first())
}

fn shown(path: &Path) -> String {
    Text::from(path.as_os_str()).to_string()
}

impl Options {
    /// With `from_history`, the running cluster tells what its configuration does not.
    pub fn candidates(&self, from_history: bool) -> Result<Vec<Candidate>> {
        let versus = if self.versus.is_empty() { 1 } else { 2 };
        let sides = self.config.len().max(self.nodes.len()).max(self.hardware.len()).max(versus);
        ensure!(sides <= 2, "at most two configurations can be compared");
        (0..sides).map(|side| self.candidate(side, from_history)).collect()
    }

    fn candidate(&self, side: usize, from_history: bool) -> Result<Candidate> {
        let common = self.set.iter().map(|line| ("--set", line.as_str()));
        let own = self.versus.iter().filter(|_| side == 1).map(|line| ("--versus", line.as_str()));
        let amendments = Vec::from_iter(common.chain(own));
        let (base, loaded) = self.load(side, &amendments, from_history)?;
        let added = amendments.iter().map(|(_, line)| format!(", {}", Text::from(*line)));
        let name = base + &String::from_iter(added);

        // A misspelt or unsupported line would make a comparison of two equal things.
        let is_added = |file: &Path| amendments.iter().any(|(name, _)| Path::new(name) == file);
        let mut notes = Vec::new();
        for notice in &loaded.notices {
            match notice.kind {
                NoticeKind::Inconsistent => {}
                NoticeKind::Partial if is_added(&notice.origin.file) => {
                    notes.push(notice.to_string())
                }
                _ if is_added(&notice.origin.file) => bail!("{notice}"),
                _ => notes.extend(notice.is_unsupported().then(|| notice.to_string())),
            }
        }

        if loaded.settings.hooks != Default::default() {
            notes.push(
                "prologs, epilogs and the submit filter are not run, and take no time".into(),
            );
        }

        let mut site = Site { settings: loaded.settings, scatter: self.scatter, ..Site::default() };
        if from_history {
            learn_from_cluster(&mut site).context("cannot ask the controller")?;
        }
        let undescribed = site.undescribed_nodes();
        ensure!(!site.settings.nodes.is_empty(), "{name} has no nodes: list them, or use --nodes");
        ensure!(undescribed.is_empty(), "{name} gives no sizes or Hardware= for {undescribed}");
        Ok(Candidate { name, site, notes })
    }

    fn load(
        &self,
        side: usize,
        amendments: &[(&str, &str)],
        from_history: bool,
    ) -> Result<(String, Loaded)> {
        let inspect = |path: &Path| skerry_config::inspect_amended(path, amendments);
        let written = |text: String| {
            let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
            let path = folder.path().join("slurm.conf");
            std::fs::write(&path, text)
                .with_context(|| format!("cannot write {}", shown(&path)))?;
            anyhow::Ok(inspect(&path)?)
        };
        if let Some(&count) = pick(&self.nodes, side) {
            let hardware = pick(&self.hardware, side).map_or(Path::new(USUAL_HARDWARE), |it| it);
            let layout = Layout::new(count, Some(hardware))?;
            let loaded = written(layout.slurm_conf(Path::new("/unused")))?;
            return Ok((format!("{count} × {}", shown(hardware)), loaded));
        }
        match crate::own::config::locate(pick(&self.config, side).map(PathBuf::as_path)) {
            Some(path) if path.is_dir() => Ok((shown(&path), inspect(&path.join("slurm.conf"))?)),
            Some(path) => Ok((shown(&path), inspect(&path)?)),
            None if from_history => Ok(("this cluster".into(), written(String::new())?)),
            None => bail!("there is no slurm.conf: give --config, or --nodes and --hardware"),
        }
    }
}

/// Takes over the cluster's accounts, and the hardware that its agents have found.
fn learn_from_cluster(site: &mut Site) -> Result<()> {
    let mut client = Client::new()?;
    site.accounts = client.accounts()?.accounts;
    let described = client.cluster()?.nodes.into_iter().filter(|node| node.sockets > 0);
    let names = std::collections::BTreeSet::from_iter(described.map(|node| node.record.name));
    if site.settings.nodes.is_empty() {
        site.settings.nodes.extend(names.iter().map(|name| NodeConfig::new(name)));
    }
    for node in site.settings.nodes.iter().filter(|it| !it.pretend && names.contains(&it.name)) {
        site.machines.insert(node.name.clone(), client.machine(&node.name)?.machine);
    }
    Ok(())
}

impl Candidate {
    pub fn note_pitfalls_for(&mut self, trace: &Trace) {
        let settings = &self.site.settings;
        let default = settings.partitions.iter().find(|partition| partition.is_default);
        let per_gpu = default.and_then(|it| it.default_memory_per_gpu);
        let memory = default.and_then(|it| it.default_memory).or(settings.policy.default_memory);
        let takes_all = settings.policy.track_memory
            && memory == Some(MemoryRequest::PerNode(Megabytes(0)))
            && per_gpu.or(settings.policy.default_memory_per_gpu).is_none();
        let is_silent = |ask: &Ask| matches!(ask, Ask::Counts(it) if it.memory_per_cpu.is_none() && it.cpus.max(it.gpus) > 0);
        if takes_all && trace.jobs.iter().any(|job| is_silent(&job.ask)) {
            let note = "a job that names no memory takes all of its node's, so no other runs \
                beside it: set DefMemPerCPU to share nodes";
            self.notes.push(note.into());
        }
    }
}
