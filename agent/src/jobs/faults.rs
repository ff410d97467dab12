//! What an attempt's record is asked when hardware may have killed it.

use std::time::Duration;

use skerry_model::{AttemptId, Text};
use skerry_supervisor::Note;
use tokio::process::Command;

use super::{Jobs, Terms};
use crate::plan;

/// The job's error file may lie on a hung mount.
const NOTE_PATIENCE: Duration = Duration::from_secs(30);

impl Jobs {
    pub(super) fn terms(&self, attempt: AttemptId) -> Option<Terms> {
        Terms::load(&self.spool.folder(attempt), &self.local).ok()
    }

    /// Whether it is a GPU job of several nodes, which another node's fault can kill.
    pub fn has_gpus_elsewhere(&self, attempt: AttemptId) -> bool {
        self.terms(attempt).is_some_and(|Terms { launch, .. }| {
            launch.nodes.len() > 1 && !launch.share.gpus.is_empty()
        })
    }

    /// Adds a line to the job's error file, if this node writes one, without waiting for it.
    pub(super) fn explain(&self, attempt: AttemptId, words: Text) {
        let Some(Terms { launch, site }) = self.terms(attempt) else { return };
        let Some(path) = plan::error_file(&launch, &site) else { return };
        let (uid, gid) = (launch.owner.uid.0, launch.owner.gid.0);
        let note = Note { uid, gid, path, words: words.to_string() };
        match note.command().and_then(|it| Command::from(it).kill_on_drop(true).spawn()) {
            Ok(mut writer) => drop(tokio::spawn(async move {
                tokio::time::timeout(NOTE_PATIENCE, writer.wait()).await.ok();
            })),
            Err(error) => tracing::warn!("cannot add to the output of job {attempt}: {error}"),
        }
    }
}
