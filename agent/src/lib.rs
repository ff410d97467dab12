//! The node daemon: it finds the hardware, keeps the link to the controller, starts a supervisor for
//! each attempt, lets `srun` reach them, and passes on the calls of commands that run on its machine.

mod confine;
mod discovery;
mod enrolment;
mod environment;
#[cfg(test)]
mod fixtures;
mod forward;
pub mod health;
mod hooks;
mod jobs;
pub mod ledger;
mod link;
pub mod logins;
mod meter;
mod node;
mod nvml;
mod plan;
mod reload;
mod spool;
mod step;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::umask;
use nix::unistd::{Uid, geteuid, gethostname};
use skerry_config::{NodeConfig, Settings};
use skerry_model::Timestamp;
use skerry_proto::dial::RunDir;
use tokio::net::{TcpListener, UnixListener};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use crate::confine::Confiner;
use crate::discovery::Hardware;
pub use crate::discovery::{describe_host, describe_root};
pub use crate::enrolment::{Address, ConfigCopy, Enrolment, Wish};
use crate::health::Watch;
use crate::jobs::Jobs;
use crate::link::Link;
use crate::spool::Spool;

/// Becomes one of the agent's helpers, never to return, if this process was started as one. Call it
/// before anything starts a thread.
pub fn take_over_if_asked() {
    skerry_supervisor::take_over_if_asked();
    nvml::take_over_if_asked();
}

/// Which node an agent is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeName {
    pub node: String,
    /// The machine's name, up to the first dot.
    pub host: String,
}

impl NodeName {
    /// The name asked for, or that of the configured node that is this machine, or else the host's.
    pub fn choose(asked: Option<&str>, nodes: &[NodeConfig]) -> Result<Self> {
        let host = gethostname().context("cannot read this machine's name")?;
        Self::on_host(asked, nodes, &host.to_string_lossy())
    }

    fn on_host(asked: Option<&str>, nodes: &[NodeConfig], full_name: &str) -> Result<Self> {
        let host = full_name.split('.').next().unwrap_or(full_name);
        let is_here = |name: &str| [host, full_name].iter().any(|it| it.eq_ignore_ascii_case(name));
        let by_name = nodes.iter().find(|node| is_here(&node.name));
        let configured = by_name.or_else(|| nodes.iter().find(|node| is_here(&node.hostname)));
        let node = asked.or(configured.map(|node| node.name.as_str())).unwrap_or(host);
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        ensure!(
            !node.is_empty() && !node.starts_with('.') && node.chars().all(is_allowed),
            "\"{node}\" cannot be a node's name: use letters, digits, '-', '_' and '.'"
        );
        Ok(Self { node: node.into(), host: host.into() })
    }
}

/// What stays the same while an agent runs.
struct Local {
    name: NodeName,
    /// Whom the agent runs as.
    user: Uid,
    hardware: Hardware,
    confiner: Confiner,
    run_dir: RunDir,
    /// The slurm.conf in use, as an absolute path.
    config_file: Option<PathBuf>,
    started: Timestamp,
    /// Of the Node service.
    port: u16,
}

/// An agent that holds its node's spool, socket and port, and so is the only one.
pub struct Agent {
    settings: Settings,
    name: NodeName,
    run_dir: RunDir,
    spool: Spool,
    socket: UnixListener,
    login_socket: UnixListener,
    /// None on a login node.
    listener: Option<TcpListener>,
    enrolment: Option<Enrolment>,
    cgroup_unit: Option<String>,
}

impl Agent {
    /// The paths in `settings` are taken as they are. It must be called inside a runtime.
    pub fn open(
        mut settings: Settings,
        name: NodeName,
        run_dir: RunDir,
        enrolment: Option<Enrolment>,
    ) -> Result<Self> {
        umask(spool::MASK);
        enrolment.iter().for_each(|enrolment| enrolment.name_controller(&mut settings));
        // Each running job takes descriptors.
        if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
            setrlimit(Resource::RLIMIT_NOFILE, most, most).ok();
        }
        let folder = match &settings.agent.files.state_dir {
            Some(folder) => folder.clone(),
            None => spool::default_folder(&name.node)?,
        };
        let spool = Spool::open(&folder)
            .with_context(|| format!("cannot use the spool {}", folder.display()))?;
        let runs_jobs = !enrolment.as_ref().is_some_and(Enrolment::is_login);
        // A machine of its own goes back to the port that its firewall has open, once no `srun` knows another.
        let is_free = enrolment.is_some() && spool.attempts().is_ok_and(|all| all.is_empty());
        let last_port = if is_free { 0 } else { spool.last_port() };
        let listen = || node::listen(&settings, &name.node, last_port);
        let listener = runs_jobs.then(listen).transpose()?;
        let path = run_dir.agent_socket(&name.node);
        let socket = run_dir
            .listen(&path)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        let path = run_dir.login_socket(&name.node);
        let login_socket = run_dir
            .listen(&path)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        Ok(Self {
            settings,
            name,
            run_dir,
            spool,
            socket,
            login_socket,
            listener,
            enrolment,
            cgroup_unit: None,
        })
    }

    /// Keeps supervisors and jobs in the cgroup of this systemd unit, a sibling of the agent's own.
    pub fn with_cgroup_unit(self, cgroup_unit: Option<String>) -> Self {
        Self { cgroup_unit, ..self }
    }

    /// Returns if it cannot go on, or with changed settings for an agent to take its place.
    /// Dropping it leaves the jobs running.
    pub async fn run(self) -> Result<Settings> {
        let Self {
            settings,
            name,
            run_dir,
            mut spool,
            socket,
            login_socket,
            listener,
            enrolment,
            cgroup_unit,
        } = self;
        let (started, runs_jobs) = (now(), listener.is_some());
        let configured = settings.nodes.iter().find(|node| node.name == name.node).cloned();
        let node = configured.unwrap_or_else(|| NodeConfig::new(&name.node));
        let rules = settings.agent.confinement.clone();
        let rules = if node.pretend { rules.switched_off() } else { rules };
        let confine = || Confiner::start(rules, cgroup_unit.as_deref(), &name.node, &spool);
        let confiner = runs_jobs.then(confine).transpose()?.unwrap_or_default();
        let (hardware, watchers) = if runs_jobs {
            let found = spawn_blocking(move || Hardware::discover(&node)).await??;
            tracing::info!("node {} keeps its jobs in {}", name.node, spool.path().display());
            if !geteuid().is_root() {
                tracing::info!("without root, only this user's jobs can run");
            }
            found
        } else {
            tracing::info!("{} is a login node, and only passes on commands", name.node);
            Default::default()
        };
        let run_dir = RunDir(std::path::absolute(&run_dir.0)?);
        let copy = enrolment.as_ref().and_then(|enrolment| enrolment.copy.clone());
        let config_file = match &copy {
            Some(copy) => Some(copy.publish(&run_dir)?),
            None => settings.source.as_ref().and_then(|file| std::path::absolute(file).ok()),
        };
        let address = listener.as_ref().map(TcpListener::local_addr).transpose()?;
        address.inspect(|address| tracing::info!("srun reaches it at {address}"));
        let (user, port) = (geteuid(), address.map_or(0, |address| address.port()));
        if let Err(error) = spool.update(|state| state.port = port.into()) {
            tracing::warn!("{error:#}");
        }
        let local =
            Arc::new(Local { name, user, hardware, confiner, run_dir, config_file, started, port });
        let (link, upstream) = Link::new(&local, &settings.controller, &spool, enrolment)?;
        let jobs = Jobs::recover(spool, &local)?;
        let watch = Watch::new(&local, &settings);
        let monitor = if runs_jobs { watch.start(&jobs, watchers) } else { watch.nothing(&jobs) }?;
        let (node, membership, directory) = (&local.name.node, link.membership(), jobs.directory());
        let steps = async { Some(node::serve(listener?, node, membership, directory).await) };
        let hangups = signal(SignalKind::hangup())?;
        let feed =
            reload::Feed { hangups, digests: link.configuration(), link: upstream.clone(), copy };
        let reload = reload::changed(&settings, &local.name.node, feed);
        let logins = logins::serve(login_socket, jobs.directory());
        tokio::select! {
            changed = reload => Ok(changed),
            never = link.keep_up(jobs, monitor) => match never {},
            Err(failure) = forward::serve(socket, upstream) => Err(failure),
            Some(Err(failure)) = steps => Err(failure),
            never = logins => match never {},
        }
    }
}

fn now() -> Timestamp {
    SystemTime::now().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_node_is_the_one_asked_for_or_configured_or_else_the_host() {
        let alias = NodeConfig { hostname: "box".into(), ..NodeConfig::new("gpu1") };
        let nodes = [NodeConfig::new("n1"), alias];
        let name = |asked, host| NodeName::on_host(asked, &nodes, host).map(|name| name.node);
        assert_eq!(name(Some("n7"), "n1").unwrap(), "n7");
        assert_eq!(name(None, "N1.example.org").unwrap(), "n1");
        assert_eq!(name(None, "box").unwrap(), "gpu1");
        assert_eq!(name(None, "other.example.org").unwrap(), "other");
        assert!(name(Some("../n1"), "n1").is_err());
    }
}
