//! Building a state folder from a backup, for a cluster that has lived on since it was taken.

use std::fs::{self, File};
use std::io::Seek;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use prost::Message;
use skerry_model::{Job, JobState, StepNumber};
use skerry_proto::Wire;
use skerry_proto::store::v1::{JobRecord, JournalWrite};
use skerry_scheduler::RESTORED_STEP_STRIDE;

use super::{Summary, read, verify};
use crate::records::keys::{self, Table};
use crate::records::{decode, read_meta, stage_meta};
use crate::store::{StateFolder, Store, TieredStore, Writes};

/// While it is there, the folder holds only a part of a backup.
const UNFINISHED_FILE: &str = "restoring";
/// For the jobs that were submitted after the backup, whose ids must not be given again.
const SKIPPED_JOB_IDS: u32 = 1_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Restoration {
    pub next_job_id: Option<u32>,
    /// Holds the waiting jobs, some of which may have run since.
    pub hold: bool,
}

/// The summary has the job id with which the restored controller goes on.
pub fn restore(backup: &Path, state: &Path, how: Restoration) -> Result<Summary> {
    let unusable = || format!("cannot restore from {}", backup.display());
    let mut file = File::open(backup).with_context(unusable)?;
    let summary = verify(&file).with_context(unusable)?;
    let next_job_id = how.next_job_id.or(summary.next_job_id.checked_add(SKIPPED_JOB_IDS));
    let next_job_id = next_job_id.context("few job ids are left: give --next-job-id")?;
    ensure!(
        next_job_id >= summary.next_job_id,
        "--next-job-id must be at least {}, since the backup has jobs below that",
        summary.next_job_id
    );
    let folder = StateFolder::claim(state.into())?;
    begin(&folder)?;
    let store = TieredStore::open(folder.clone(), keys::is_history)?;
    file.rewind()?;
    let copied = read(&file, |records| {
        let writes = records.into_iter().map(|JournalWrite { key, value }| match value {
            Some(job) if key.first() == Some(&(Table::Live as u8)) => {
                Ok((key, Some(brought_back(job, how)?)))
            }
            value => Ok((key, value)),
        });
        Ok(store.commit(writes.collect::<Result<_>>()?)?)
    });
    ensure!(copied.with_context(unusable)? == summary, "the backup changed while it was read");

    crate::records::position::leave_log(&store)?;
    let (mut meta, mut writes, now) = (read_meta(&store)?, Writes::new(), crate::now());
    // By the clock, so that it passes the epoch of an earlier restore from the same backup too.
    meta.epoch = meta.epoch.saturating_add(1 << 20).max(now.0.unsigned_abs());
    (meta.next_job_id, meta.restored) = (next_job_id, now.0);
    stage_meta(&mut writes, &meta);
    store.commit(writes)?;
    drop(store);
    folder.give_to_owner()?;
    fs::remove_file(state.join(UNFINISHED_FILE))?;
    File::open(state)?.sync_all()?;
    Ok(Summary { next_job_id, ..summary })
}

/// Fails for a folder whose restore was interrupted.
pub fn check_restored(folder: &StateFolder) -> Result<()> {
    let is_unfinished = folder.path().join(UNFINISHED_FILE).exists();
    ensure!(!is_unfinished, "`skerry restore` did not finish there: run it again");
    Ok(())
}

/// Clears away nothing but an interrupted restore.
fn begin(folder: &StateFolder) -> Result<()> {
    let (path, is_interrupted) = (folder.path(), check_restored(folder).is_err());
    for entry in folder.contents()?.iter().filter(|entry| !entry.ends_with(UNFINISHED_FILE)) {
        ensure!(
            is_interrupted,
            "{} is not empty, and a store is never overwritten: move it aside first",
            path.display()
        );
        if entry.is_dir() { fs::remove_dir_all(entry) } else { fs::remove_file(entry) }?;
    }
    File::create(path.join(UNFINISHED_FILE))?;
    Ok(File::open(path)?.sync_all()?)
}

/// A waiting job may have started since, and a node launches no attempt twice. So it gets a new one.
/// Likewise a node starts no step twice, so a running job's steps get numbers that are yet unused.
fn brought_back(stored: Vec<u8>, how: Restoration) -> Result<Vec<u8>> {
    let record: JobRecord = decode(&stored)?;
    let mut job = Job::from_wire(record.job)?;
    if job.state == JobState::Pending {
        job.restarts = job.restarts.saturating_add(1);
        if how.hold {
            job.hold = Some(skerry_model::Hold::Admin);
        }
    } else if let Some(run) = job.run.as_deref_mut() {
        let strides = run.next_step.0 / RESTORED_STEP_STRIDE + 1;
        run.next_step = strides.checked_mul(RESTORED_STEP_STRIDE).map_or(run.next_step, StepNumber);
    }
    Ok(JobRecord { job: job.to_wire(), batch: record.batch }.encode_to_vec())
}
