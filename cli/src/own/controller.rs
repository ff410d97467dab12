//! `skerry controller`: the controller daemon, in the foreground.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use skerry_config::Settings;
use skerry_controller::{Candidate, Controller, Helm, StateFolder};
use skerry_proto::dial::RunDir;
use tokio::signal::unix::{SignalKind, signal};

use super::daemon::{LogDial, PidFile, init_logging};
use super::sandbox;
use super::service_manager::ServiceManager;

/// Under systemd, the exit status after `scontrol shutdown`, on which the unit does not restart.
const STAY_STOPPED: u8 = 99;

#[derive(clap::Args)]
pub struct Options {
    /// The slurm.conf to read [default: $SLURM_CONF, or the one in /etc/skerry or /etc/slurm]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// With standbys, which SlurmctldHost this is [default: this machine's name]
    #[arg(long)]
    name: Option<String>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    // SAFETY: nothing has started a thread yet.
    let manager = unsafe { ServiceManager::take_from_environment() };
    let file = skerry_config::locate(options.config.as_deref());
    let loaded = skerry_config::load_with_copy(file.as_deref())?;
    let log = init_logging(&loaded.settings.controller.files);
    skerry_controller::log_unsupported(&loaded.notices);
    sandbox::warn_of_blocked_mail();
    // Every agent and every waiting command holds a connection.
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, most, most).ok();
    }
    let runtime = skerry_controller::serving_runtime()?;
    let served = runtime.block_on(serve(loaded.settings, options.name.as_deref(), &manager, &log));
    // A look-up that hangs on a directory server must not hold up the exit.
    runtime.shutdown_background();
    served
}

async fn serve(
    settings: Settings,
    name: Option<&str>,
    manager: &ServiceManager,
    log: &LogDial,
) -> Result<ExitCode> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // logrotate and a closed terminal send this, and mean no harm by it.
    let _hangups = signal(SignalKind::hangup())?;
    let files = settings.controller.files.clone();
    let state = StateFolder::locate(files.state_dir.as_deref())?;
    sandbox::refuse_private_tmp(&state)?;
    let started = Daemon::start(settings, name).await;
    let daemon = started.map_err(|error| sandbox::explain_state(error, &state))?;
    let _pid_file = PidFile::write(&files);
    manager.ready();
    let helm = daemon.helm();
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = helm.follow(|level| log.set(level)) => {}
            never = manager.feed_watchdog(|| helm.is_working()) => match never {},
        }
        manager.stopping();
    };
    match daemon {
        Daemon::Single(controller) => controller.serve_until(stop).await?,
        Daemon::OneOfSeveral(candidate) => candidate.serve_until(stop).await?,
    }
    let stays_stopped = helm.is_shut_down() && manager.is_present();
    Ok(if stays_stopped { STAY_STOPPED.into() } else { ExitCode::SUCCESS })
}

enum Daemon {
    Single(Controller),
    OneOfSeveral(Box<Candidate>),
}

impl Daemon {
    async fn start(settings: Settings, name: Option<&str>) -> Result<Self> {
        let run_dir = RunDir::for_daemon();
        if settings.controller.etcd.is_on() {
            return Ok(Self::OneOfSeveral(
                Candidate::start(settings, name, &run_dir).await?.into(),
            ));
        }
        ensure!(
            name.is_none(),
            "--name is for one of several controllers, which need EtcdEndpoints"
        );
        Controller::start(settings, &run_dir).await.map(Self::Single)
    }

    fn helm(&self) -> Arc<Helm> {
        match self {
            Self::Single(controller) => controller.helm(),
            Self::OneOfSeveral(candidate) => candidate.helm(),
        }
    }
}
