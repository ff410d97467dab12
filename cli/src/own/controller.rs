//! `skerry controller`: the controller daemon, in the foreground.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use skerry_config::Settings;
use skerry_controller::{Controller, StateFolder};
use skerry_proto::dial::RunDir;
use tokio::signal::unix::{SignalKind, signal};

use super::daemon::{LogDial, PidFile, init_logging};
use super::sandbox;
use super::service_manager::ServiceManager;

/// These only move bytes and read views, so more would cost memory and gain nothing.
const MAX_SERVING_THREADS: usize = 8;
/// For reading the history and looking up users.
const MAX_BLOCKING_THREADS: usize = 32;
/// Under systemd, the exit status after `scontrol shutdown`, on which the unit does not restart.
const STAY_STOPPED: u8 = 99;

#[derive(clap::Args)]
pub struct Options {
    /// The slurm.conf to read [default: $SLURM_CONF, or the one in /etc/skerry or /etc/slurm]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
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
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(MAX_SERVING_THREADS))
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .enable_all()
        .build()
        .context("cannot start threads")?;
    let served = runtime.block_on(serve(loaded.settings, &manager, &log));
    // A look-up that hangs on a directory server must not hold up the exit.
    runtime.shutdown_background();
    served
}

async fn serve(settings: Settings, manager: &ServiceManager, log: &LogDial) -> Result<ExitCode> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // logrotate and a closed terminal send this, and mean no harm by it.
    let _hangups = signal(SignalKind::hangup())?;
    let files = settings.controller.files.clone();
    let state = StateFolder::locate(files.state_dir.as_deref())?;
    sandbox::refuse_private_tmp(&state)?;
    let started = Controller::start(settings, &RunDir::for_daemon()).await;
    let controller = started.map_err(|error| sandbox::explain_state(error, &state))?;
    let _pid_file = PidFile::write(&files);
    manager.ready();
    let (pulse, helm, mut status) = (controller.pulse(), controller.helm(), ExitCode::SUCCESS);
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = helm.follow(|level| log.set(level)) => {
                if std::env::var_os("INVOCATION_ID").is_some() {
                    status = ExitCode::from(STAY_STOPPED);
                }
            }
            never = manager.feed_watchdog(|| pulse.has_turned_over()) => match never {},
        }
        manager.stopping();
    };
    controller.serve_until(stop).await?;
    Ok(status)
}
