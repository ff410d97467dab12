//! `skerry backup` and `skerry restore`.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use skerry_controller::StateFolder;
use skerry_controller::backup::{self, MAGIC, Restoration, Summary};
use skerry_model::Text;

use crate::client::Client;

#[derive(clap::Args)]
pub struct BackupOptions {
    /// The file to write. An earlier backup there is replaced once the new one is whole
    file: PathBuf,
    /// Take no backup, but check that FILE is a sound one
    #[arg(long)]
    verify: bool,
}

#[derive(clap::Args)]
pub struct RestoreOptions {
    /// A file that `skerry backup` wrote
    file: PathBuf,
    /// The slurm.conf that says where the state lies [default: as for `skerry controller`]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Hold the waiting jobs, some of which may have run since the backup
    #[arg(long)]
    hold: bool,
    /// The id of the next job [default: a million past the backup's]
    #[arg(long, value_name = "ID")]
    next_job_id: Option<u32>,
}

pub fn back_up(BackupOptions { file, verify }: &BackupOptions) -> Result<ExitCode> {
    let summary = match verify {
        true => check(file).with_context(|| format!("cannot use {}", file.display()))?,
        false => take(file).with_context(|| format!("cannot back up to {}", file.display()))?,
    };
    writeln!(std::io::stdout(), "{}: {}", file.display(), describe(&summary))?;
    Ok(ExitCode::SUCCESS)
}

pub fn restore(options: &RestoreOptions) -> Result<ExitCode> {
    let loaded = skerry_config::load(skerry_config::locate(options.config.as_deref()).as_deref())?;
    let state = StateFolder::locate(loaded.settings.controller.files.state_dir.as_deref())?;
    let how = Restoration { next_job_id: options.next_job_id, hold: options.hold };
    let summary = backup::restore(&options.file, &state, how)?;
    let mut out = std::io::stdout();
    writeln!(out, "Restored to {}: {}", state.display(), describe(&summary))?;
    writeln!(out, "The next job is {}. Start the controller now.", summary.next_job_id)?;
    Ok(ExitCode::SUCCESS)
}

fn check(file: &Path) -> Result<Summary> {
    backup::verify(File::open(file)?)
}

fn take(file: &Path) -> Result<Summary> {
    if let Ok(found) = file.symlink_metadata() {
        ensure!(found.is_file(), "it is not a plain file");
        let mut start = Vec::new();
        File::open(file)?.take(MAGIC.len() as u64).read_to_end(&mut start)?;
        ensure!(MAGIC.starts_with(&start), "it exists, and is not a backup");
    }
    let file = std::path::absolute(file)?;
    let folder = file.parent().context("it names no file")?;
    ensure!(folder.is_dir(), "there is no folder {}", folder.display());
    // Its mode is 0600, as the authority's key needs.
    let draft = tempfile::Builder::new().prefix(".skerry-backup-").tempfile_in(folder)?;
    Client::new()?.backup(draft.as_file())?;
    draft.as_file().sync_all()?;
    let summary = check(draft.path())?;
    draft.persist(&file)?;
    File::open(folder)?.sync_all()?;
    Ok(summary)
}

fn describe(summary: &Summary) -> String {
    let Summary { cluster, taken, live_jobs, finished_jobs, .. } = summary;
    let taken = jiff::Timestamp::from_second(taken.seconds()).unwrap_or_default();
    let cluster = Text::from(cluster.as_str());
    format!("cluster {cluster} at {taken}, with {live_jobs} live jobs and {finished_jobs} finished")
}
