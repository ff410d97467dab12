//! What the controller's and the agent's commands share: the log and the pid file.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use skerry_config::{DaemonFiles, LogLevel};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::layer;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Registry, reload};

fn targets(level: LogLevel) -> Targets {
    let level = match level {
        LogLevel::Quiet => LevelFilter::OFF,
        LogLevel::Error => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    };
    // The libraries' own detail would bury Skerry's.
    Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("skerry", level)
}

/// Changes how much a daemon logs.
pub struct LogDial(reload::Handle<Targets, Registry>);

impl LogDial {
    pub fn set(&self, level: LogLevel) {
        self.0.reload(targets(level)).ok();
    }
}

/// Logs to standard error, and to the log file if there is one. The paths are taken as they are.
///
/// A log that cannot be written, as on a full disk, never stops the daemon.
pub fn init_logging(files: &DaemonFiles) -> LogDial {
    let (wanted, dial) = reload::Layer::new(targets(files.log_level));
    let open = |path| File::options().create(true).append(true).mode(0o600).open(path);
    let (file, failure) = match files.log_file.as_ref().map(|path| (path, open(path))) {
        Some((_, Ok(file))) => (Some(file), None),
        Some((path, Err(error))) => (None, Some(failure_to_write(path, &error))),
        None => (None, None),
    };
    let to_stderr =
        layer().with_target(false).log_internal_errors(false).with_writer(std::io::stderr);
    let to_file =
        file.map(|file| layer().with_target(false).log_internal_errors(false).with_writer(file));
    // This fails only if the process logs already, and then it goes on as before.
    tracing_subscriber::registry().with(wanted).with(to_stderr).with(to_file).try_init().ok();
    if let Some(failure) = failure {
        tracing::warn!("logging to standard error only: cannot open {failure}");
    }
    LogDial(dial)
}

fn failure_to_write(file: &Path, error: &std::io::Error) -> String {
    // A file that lies in a shared folder, such as /var/log, is no reason to give that away.
    let folder = file.parent().filter(|folder| folder.components().count() > 3);
    match folder.and_then(|folder| super::sandbox::advice(error, folder)) {
        Some(advice) => format!("{}: {error}; {advice}", file.display()),
        None => {
            format!("{}: {error}; name a file in a folder such as /var/log/skerry", file.display())
        }
    }
}

/// Logs to standard error what a daemon does before it knows its settings.
pub fn with_early_logging<T>(work: impl FnOnce() -> T) -> T {
    let wanted = Targets::new().with_target("skerry", LevelFilter::INFO);
    let to_stderr =
        layer().with_target(false).log_internal_errors(false).with_writer(std::io::stderr);
    tracing::subscriber::with_default(
        tracing_subscriber::registry().with(wanted).with(to_stderr),
        work,
    )
}

/// Holds this process's id, and is removed when dropped.
pub struct PidFile(PathBuf);

impl PidFile {
    /// Call it once the daemon is sure to be the only one. A failure is logged, since sites' files
    /// often name a folder that only Slurm's packages make.
    pub fn write(files: &DaemonFiles) -> Option<Self> {
        let path: &Path = files.pid_file.as_ref()?;
        let written = std::fs::write(path, format!("{}\n", std::process::id()));
        written
            .inspect_err(|error| tracing::warn!("cannot write {}: {error}", path.display()))
            .ok()
            .map(|()| Self(path.into()))
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        std::fs::remove_file(&self.0).ok();
    }
}
