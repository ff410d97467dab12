//! `skerry agent`: the node daemon, in the foreground.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use skerry_agent::{Agent, Enrolment, NodeName};
use skerry_config::Settings;
use skerry_proto::dial::RunDir;
use tokio::signal::unix::{SignalKind, signal};

use super::daemon::{PidFile, init_logging};
use super::joining::{self, Start};
use super::service_manager::ServiceManager;

#[derive(clap::Args)]
pub struct Options {
    /// The slurm.conf to read [default: $SLURM_CONF, or the controller's once joined, or the one in /etc/skerry or /etc/slurm]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The node to be [default: the configured node that is this machine, or else its host name]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Keep jobs in the cgroup of this systemd unit, which has Delegate=yes [default: below the agent's own cgroup]
    #[arg(long, value_name = "UNIT")]
    cgroup_unit: Option<String>,
    #[command(flatten)]
    joining: joining::Options,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    // SAFETY: nothing has started a thread yet.
    let manager = unsafe { ServiceManager::take_from_environment() };
    let Start { mut settings, name, enrolment } =
        options.joining.start(options.config.as_deref(), options.node.as_deref())?;
    let files = &mut settings.agent.files;
    for path in
        [&mut files.state_dir, &mut files.pid_file, &mut files.log_file].into_iter().flatten()
    {
        *path = skerry_config::expand_path(path, &name.node, &name.host);
    }
    let files = files.clone();
    init_logging(&files);

    let mut pid_file = None;
    while let Some(changed) = serve(settings, &name, options, &manager, enrolment.clone(), || {
        pid_file.get_or_insert_with(|| PidFile::write(&files));
    })? {
        tracing::info!("starting afresh with the changed configuration; running jobs go on");
        settings = changed;
    }
    manager.stopping();
    tracing::info!("stopping; running jobs go on");
    Ok(ExitCode::SUCCESS)
}

/// Runs one agent until it is told to stop, or gives the settings for the next. Its runtime goes
/// with it, and so does everything that it holds open.
fn serve(
    settings: Settings,
    name: &NodeName,
    options: &Options,
    manager: &ServiceManager,
    enrolment: Option<Enrolment>,
    opened: impl FnOnce(),
) -> Result<Option<Settings>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let mut terminated = signal(SignalKind::terminate())?;
        let mut interrupted = signal(SignalKind::interrupt())?;
        // It asks for a reload, and must do no harm before the agent listens for it.
        let _hangups = signal(SignalKind::hangup())?;
        let agent = Agent::open(settings, name.clone(), RunDir::for_daemon(), enrolment)?;
        let agent = agent.with_cgroup_unit(options.cgroup_unit.clone());
        opened();
        manager.ready();
        tokio::select! {
            changed = agent.run() => changed.map(Some),
            _ = terminated.recv() => Ok(None),
            _ = interrupted.recv() => Ok(None),
            // One thread does all of the agent's work, so this is polled only while that turns over.
            never = manager.feed_watchdog(|| true) => match never {},
        }
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
