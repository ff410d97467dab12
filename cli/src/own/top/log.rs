//! The end of a job's output, as lines that are safe to draw.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use skerry_model::{JobView, NodeView};

use crate::own::logs::clean::Cleaner;
use crate::own::logs::place::{Place, Stream, lack_of_files};
use crate::own::logs::tail;

const TAIL_BYTES: u64 = 64 << 10;

pub struct LogTail {
    pub stream: Stream,
    /// The file's path or, if there are no lines, why not.
    pub caption: String,
    pub lines: Vec<String>,
}

pub fn read(view: &JobView, stream: Stream, node: Option<&NodeView>) -> LogTail {
    let (job, place) = (&view.job, Place::of(&view.job, stream, node));
    let (caption, lines) = match lack_of_files(job) {
        Some(lack) => (lack, Vec::new()),
        None if job.run.is_none() && job.restarts == 0 => {
            ("The job has not started.".into(), Vec::new())
        }
        None => match last_lines(place.path()) {
            Ok(lines) if lines.is_empty() => (format!("{} is empty.", place.shown()), lines),
            Ok(lines) => (place.shown().to_string(), lines),
            Err(error) => (format!("Cannot read {}: {error}", place.shown()), Vec::new()),
        },
    };
    LogTail { stream, caption, lines }
}

fn last_lines(path: &Path) -> io::Result<Vec<String>> {
    let file = tail::open(path)?;
    let (start, mut bytes) =
        (file.metadata()?.len().saturating_sub(TAIL_BYTES), vec![0; TAIL_BYTES as usize]);
    let count = file.read_at(&mut bytes, start)?;
    let mut lines = lines_of(&bytes[..count]);
    if start > 0 && lines.len() > 1 {
        lines.remove(0);
    }
    Ok(lines)
}

/// Of a line that a progress bar has rewritten, the last state is kept.
pub fn lines_of(bytes: &[u8]) -> Vec<String> {
    let last_state = |line: &str| {
        line.rsplit('\r').find(|it| !it.is_empty()).unwrap_or_default().replace('\t', "    ")
    };
    Cleaner::default().clean(bytes).lines().map(last_state).collect()
}
