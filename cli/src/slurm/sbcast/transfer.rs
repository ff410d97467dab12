//! Sending a file to one node, which passes it down a tree of the others.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use nix::errno::Errno;
use skerry_model::{Text, Timestamp};
use skerry_proto::v1::broadcast_request::Message;
use skerry_proto::v1::{self, Access, BroadcastOpening, NodeFailure};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::UNSENT_STATUS;
use crate::client::call_node;
use crate::slurm::failure::{Failure, Line, Outcome};

const PIECE_BYTES: usize = 256 << 10;
const USUAL_FANOUT: u32 = 4;
const MOST_ROOTS: usize = 4;

#[derive(Debug)]
pub struct Transfer {
    pub source: PathBuf,
    /// If relative, then to this process's working directory.
    pub destination: PathBuf,
    /// Replace a file that exists.
    pub force: bool,
    /// Keep the time of last change. The permissions are always kept.
    pub preserve: bool,
    /// The offset in an absolute `destination` at which each node puts `_` and its name.
    pub node_name_at: Option<u32>,
    pub make_folder: bool,
    pub fanout: u32,
    /// How long the nodes may make no progress.
    pub patience: Duration,
}

impl Transfer {
    pub const USUAL_PATIENCE: Duration = Duration::from_secs(300);

    pub fn new(source: impl Into<PathBuf>, destination: impl Into<PathBuf>) -> Self {
        Self {
            source: source.into(),
            destination: destination.into(),
            force: false,
            preserve: false,
            node_name_at: None,
            make_folder: false,
            fanout: USUAL_FANOUT,
            patience: Self::USUAL_PATIENCE,
        }
    }

    fn unreadable(&self, error: &io::Error) -> Failure {
        let errno = error.raw_os_error().map(Errno::from_raw);
        let cause = errno.map_or_else(|| error.to_string(), |errno| errno.desc().into());
        Failure::error(format!("Can't open `{}`: {cause}", self.source.display()))
            .with_status(UNSENT_STATUS)
    }

    fn open(&self, access: &Access) -> Outcome<(File, BroadcastOpening)> {
        if self.destination.as_os_str().as_bytes().ends_with(b"/") {
            return Err(Failure::error("Target filename cannot be a directory."));
        }
        let path = std::path::absolute(&self.destination).map_err(|error| {
            Failure::error(format!("cannot copy to `{}`: {error}", self.destination.display()))
        })?;
        // Opening a named pipe would otherwise wait for a writer.
        let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&self.source);
        let file = opened.map_err(|error| self.unreadable(&error))?;
        let facts = file.metadata().map_err(|error| self.unreadable(&error))?;
        if !facts.is_file() {
            return Err(self.unreadable(&io::Error::other("it is not a regular file")));
        }
        let opening = BroadcastOpening {
            credential: access.credential.clone(),
            path: path.as_os_str().as_bytes().into(),
            mode: facts.mode() & 0o777,
            force: self.force,
            modified: self.preserve.then(|| Timestamp::from_seconds(facts.mtime()).0),
            descendants: Vec::new(),
            fanout: self.fanout,
            node_name_at: self.node_name_at,
            make_folder: self.make_folder,
        };
        Ok((file, opening))
    }

    /// Returns only if the file cannot be read or the nodes have stalled. Without the last message,
    /// they discard what they have.
    async fn feed(
        &self,
        file: &File,
        opening: &BroadcastOpening,
        messages: mpsc::Sender<v1::BroadcastRequest>,
    ) -> Failure {
        let (mut next, mut offset) = (Message::Opening(opening.clone()), 0);
        loop {
            let is_last = matches!(next, Message::TotalBytes(_));
            let request = v1::BroadcastRequest { message: Some(next) };
            match timeout(self.patience, messages.send(request)).await {
                Ok(Ok(())) if !is_last => {}
                // The answer is all that is left to come.
                Ok(_) => {
                    drop(messages);
                    sleep(self.patience).await;
                    break;
                }
                Err(_) => break,
            }
            let mut piece = vec![0; PIECE_BYTES];
            next = match file.read_at(&mut piece, offset) {
                Ok(0) => Message::TotalBytes(offset),
                Ok(length) => {
                    piece.truncate(length);
                    offset += length as u64;
                    Message::Data(piece)
                }
                Err(error) => return self.unreadable(&error),
            };
        }
        let seconds = self.patience.as_secs();
        Failure::error(format!("the nodes have made no progress with the file for {seconds} s"))
    }
}

/// Copies the file to every node that `access` names. It fails if any of them lacks it after all.
pub async fn send(access: &Access, transfer: &Transfer) -> Outcome<()> {
    let (file, mut opening) = transfer.open(access)?;
    let mut failures = Vec::new();
    opening.descendants.clone_from(&access.nodes);
    // If the root of the tree fails, another takes its place: a distant one, since neighbours fail together.
    for tried in 0..MOST_ROOTS {
        let Some(last) = opening.descendants.len().checked_sub(1) else { break };
        let root = &opening.descendants.remove(last * tried / (MOST_ROOTS - 1));
        let sent = call_node(&access.authority, root, async |mut node| {
            let (messages, stream) = mpsc::channel(1);
            tokio::select! {
                answer = node.broadcast(ReceiverStream::new(stream)) => Ok::<_, Status>(Ok(answer?)),
                failure = transfer.feed(&file, &opening, messages) => Ok(Err(failure)),
            }
        });
        match sent.await {
            Ok(answer) => {
                failures.extend(answer?.into_inner().failures);
                opening.descendants.clear();
            }
            Err(cause) => {
                failures.push(NodeFailure { node: root.node.clone(), cause: cause.into() })
            }
        }
    }
    match opening.descendants.len() {
        _ if failures.is_empty() => Ok(()),
        0 => Err(describe(failures)),
        left => {
            Err(describe(failures).and(Line::error(format!("{left} more nodes were not tried"))))
        }
    }
}

/// As in Slurm, the status is the highest error number.
fn describe(failures: Vec<NodeFailure>) -> Failure {
    let mut whole = Failure { lines: Vec::new(), status: 1 };
    for NodeFailure { node, cause } in failures {
        let cause = Text::from(cause).to_string();
        let errno = errno_in(&cause);
        let short = errno.map_or(cause.as_str(), |errno| errno.desc());
        whole.lines.push(Line::error(format!("REQUEST_FILE_BCAST({node}): {short}")));
        if short != cause {
            whole.lines.push(Line::Cause(format!("{node}: {cause}")));
        }
        whole.status = whole.status.max(errno.map_or(1, |errno| errno as u8));
    }
    whole
}

/// The system's error with which a node's account ends.
fn errno_in(cause: &str) -> Option<Errno> {
    let known = (1..=libc::EHWPOISON).map(Errno::from_raw);
    known.filter(|&errno| errno != Errno::UnknownErrno).find(|&errno| {
        cause.ends_with(errno.desc()) || cause.ends_with(&format!("(os error {})", errno as i32))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_node_is_named_and_the_highest_error_is_the_status() {
        let failed =
            |node: &str, cause: &str| NodeFailure { node: node.into(), cause: cause.into() };
        let failure = describe(vec![
            failed("n1", "File exists"),
            failed("n2", "cannot make /a/b: Permission denied (os error 13)"),
            failed("n3", "the job has ended\n"),
        ]);
        assert_eq!(failure.status, 17);
        assert_eq!(
            failure.lines,
            [
                Line::error("REQUEST_FILE_BCAST(n1): File exists"),
                Line::error("REQUEST_FILE_BCAST(n2): Permission denied"),
                Line::Cause("n2: cannot make /a/b: Permission denied (os error 13)".into()),
                Line::error("REQUEST_FILE_BCAST(n3): the job has ended\\n"),
            ]
        );
    }
}
