//! The nodes of a local cluster, and its slurm.conf.

use std::borrow::Cow;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use skerry_model::{Hostlist, Megabytes, Text};
use skerry_topology::{MAX_FILE_BYTES, TopologyError, builtin_names};
use tempfile::NamedTempFile;

use crate::slurm::read_at_most;

/// What a pretend node has for each CPU when its description does not say.
const MEMORY_PER_CPU: Megabytes = Megabytes(4096);

pub struct Layout {
    pub nodes: Hostlist,
    pretend: Option<Pretend>,
}

struct Pretend {
    source: Source,
    memory: Megabytes,
    cpus: u32,
}

enum Source {
    BuiltIn(String),
    /// Every daemon reads the file, so a pipe would not do, nor a name that slurm.conf cannot hold.
    Copy(NamedTempFile),
}

impl Layout {
    pub fn new(count: u16, hardware: Option<&Path>) -> Result<Self> {
        let pretend = hardware.map(Pretend::load).transpose()?;
        let host = nix::unistd::gethostname().unwrap_or_default();
        let host = host.to_str().and_then(|name| name.split('.').next()?.parse::<Hostlist>().ok());
        let own_name = host.filter(|host| host.len() == 1 && count == 1 && pretend.is_none());
        let nodes =
            own_name.unwrap_or_else(|| (1..=count).map(|number| format!("n{number}")).collect());
        Ok(Self { nodes, pretend })
    }

    /// A configuration that keeps everything in `dir` and on loopback.
    pub fn slurm_conf(&self, dir: &Path) -> String {
        let (dir, nodes) = (dir.display(), &self.nodes);
        let mut conf = format!(
            "ClusterName=local\n\
             SlurmctldPort=0\n\
             DashboardAddress=127.0.0.1:0\n\
             StateSaveLocation=\"{dir}/state\"\n\
             SlurmdSpoolDir=\"{dir}/spool/%n\"\n\
             KillWait=5\n\
             TaskPlugin=task/affinity\n\
             NodeName={nodes} NodeAddr=127.0.0.1 Port=0"
        );
        if let Some(Pretend { source, memory, cpus }) = &self.pretend {
            let (memory, per_cpu) = (memory.0, memory.0 / u64::from(*cpus));
            let source = source.name();
            conf += &format!(
                " Hardware=\"{source}\" RealMemory={memory} Pretend=YES\nDefMemPerCPU={per_cpu}"
            );
        }
        conf + "\n"
    }
}

impl Source {
    fn of(given: &Path) -> Result<Self> {
        if let Some(name) = given.to_str().filter(|name| builtin_names().any(|it| it == *name)) {
            return Ok(Self::BuiltIn(name.into()));
        }
        let shown = Text::from(given.as_os_str());
        let bytes = match File::open(given).and_then(|file| read_at_most(file, MAX_FILE_BYTES)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!(TopologyError::Unknown(shown))
            }
            read => read.with_context(|| format!("cannot read {shown}"))?,
        };
        let mut copy = NamedTempFile::with_prefix("skerry-hardware-")
            .context("cannot make a temporary file")?;
        copy.write_all(&bytes).with_context(|| format!("cannot copy {shown}"))?;
        Ok(Self::Copy(copy))
    }

    /// As `Hardware=` takes it.
    fn name(&self) -> Cow<'_, str> {
        match self {
            Self::BuiltIn(name) => name.into(),
            Self::Copy(file) => file.path().to_string_lossy(),
        }
    }
}

impl Pretend {
    fn load(given: &Path) -> Result<Self> {
        let source = Source::of(given)?;
        let machine = skerry_topology::load(&source.name()).map_err(|error| match error {
            TopologyError::InFile { error, .. } => {
                TopologyError::InFile { path: given.as_os_str().into(), error }
            }
            other => other,
        })?;
        let cpus = machine.cpus().max(1);
        let memory = Some(machine.memory)
            .filter(|memory| memory.0 > 0)
            .unwrap_or(MEMORY_PER_CPU.times(cpus));
        Ok(Self { source, memory, cpus })
    }
}
