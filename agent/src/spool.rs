//! The agent's folder: its state, its credentials, and a record of each attempt.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::stat::{Mode, umask};
use nix::unistd::geteuid;
use prost::Message;
use ring::digest::{SHA256, digest};
use skerry_model::{AttemptId, JobId};
use skerry_supervisor::Folder;

const VERSION: u32 = 1;
const STATE: &str = "agent-state";
const ATTEMPTS: &str = "attempts";
const HEALTH: &str = "health";
const CREDENTIALS: &str = "credentials";
/// The spool's modes are chosen one by one. Jobs get their submitter's mask.
pub const MASK: Mode = Mode::from_bits_truncate(0o022);

/// The file `agent-state`, in protobuf.
#[derive(Clone, PartialEq, Message)]
pub struct State {
    /// Of the whole spool's layout.
    #[prost(uint32, tag = "1")]
    version: u32,
    /// Chosen at random when the spool is made.
    #[prost(fixed64, tag = "2")]
    identity: u64,
    /// The kernel's boot id when the running attempts were started.
    #[prost(string, tag = "3")]
    pub boot: String,
    /// The certificate of the cluster that the attempts belong to.
    #[prost(string, tag = "4")]
    pub authority: String,
    /// The highest seen from that cluster.
    #[prost(uint64, tag = "5")]
    pub epoch: u64,
    /// Where the Node service last listened.
    #[prost(uint32, tag = "6")]
    pub port: u32,
}

pub struct Spool {
    path: PathBuf,
    state: State,
    lock: File,
}

impl Drop for Spool {
    /// Closing would not do it while a child that has yet to `exec` shares the descriptor.
    fn drop(&mut self) {
        self.lock.unlock().ok();
    }
}

/// Holds a folder for each of this machine's nodes.
pub fn default_base() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let personal =
        || variable("XDG_STATE_HOME").or(variable("HOME").map(|it| it.join(".local/state")));
    let base = if geteuid().is_root() { Some("/var/lib".into()) } else { personal() };
    Some(base?.join("skerry/agent"))
}

pub fn default_folder(node: &str) -> Result<PathBuf> {
    let base =
        default_base().context("there is no home for a spool: set HOME or SlurmdSpoolDir")?;
    Ok(base.join(node))
}

pub fn credentials_in(folder: &Path) -> PathBuf {
    folder.join(CREDENTIALS)
}

/// Makes a folder that users may pass through, with a private one for the credentials.
pub fn prepare(folder: &Path) -> Result<()> {
    umask(MASK);
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    make_own_folder(&credentials_in(folder), 0o700)
}

/// Replaces a file that only its owner may read, all at once and for good.
pub fn write_private(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let unfinished = path.with_extension("new");
        let mut options = File::options();
        options.write(true).create_new(true).mode(0o600);
        fs::remove_file(&unfinished).ok();
        let mut file = options.open(&unfinished)?;
        file.write_all(contents)?;
        file.sync_data()?;
        fs::rename(unfinished, path)?;
        path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn make_own_folder(path: &Path, mode: u32) -> Result<()> {
    let make = || {
        DirBuilder::new().recursive(true).mode(mode).create(path)?;
        let found = path.symlink_metadata()?;
        ensure!(found.is_dir() && found.uid() == geteuid().as_raw(), "it is not this user's own");
        Ok(fs::set_permissions(path, PermissionsExt::from_mode(mode))?)
    };
    make().with_context(|| format!("cannot make the folder {}", path.display()))
}

impl Spool {
    /// Makes it if it is missing, and locks it.
    pub fn open(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path)?;
        DirBuilder::new().recursive(true).mode(0o755).create(&path)?;
        let lock = File::open(&path)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!(
                "another agent is using it; agents that share a machine need %n in SlurmdSpoolDir"
            ),
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock it"),
        }
        let state = match fs::read(path.join(STATE)) {
            Ok(bytes) => State::decode(&*bytes).ok().filter(|state| state.version > 0),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let random = ring::rand::generate(&ring::rand::SystemRandom::new());
                let random = random.map_err(|_| anyhow!("the kernel gives no random numbers"))?;
                let identity = u64::from_le_bytes(random.expose());
                Some(State { version: VERSION, identity, ..State::default() })
            }
            Err(error) => return Err(error).context(format!("cannot read its file {STATE}")),
        };
        let state = state.with_context(|| format!("its file {STATE} is damaged"))?;
        ensure!(
            state.version == VERSION,
            "its format is version {}, and this Skerry reads version {VERSION}",
            state.version
        );
        // Users pass through to their scripts, but cannot list the attempts.
        make_own_folder(&path.join(ATTEMPTS), 0o711)?;
        make_own_folder(&path.join(CREDENTIALS), 0o700)?;
        Ok(Self { path, state, lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn credentials(&self) -> PathBuf {
        credentials_in(&self.path)
    }

    pub fn health(&self) -> PathBuf {
        self.path.join(HEALTH)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Zero if there was none.
    pub fn last_port(&self) -> u16 {
        self.state.port.try_into().unwrap_or(0)
    }

    pub fn update(&mut self, change: impl FnOnce(&mut State)) -> Result<()> {
        let mut state = self.state.clone();
        change(&mut state);
        if state != self.state {
            write_private(&self.path.join(STATE), &state.encode_to_vec())?;
            self.state = state;
        }
        Ok(())
    }

    /// Changes whenever the node may have forgotten what it launched.
    pub fn incarnation(&self) -> u64 {
        let boot = digest(&SHA256, self.state.boot.as_bytes());
        self.state.identity ^ boot.as_ref().first_chunk().copied().map_or(0, u64::from_le_bytes)
    }

    pub fn folder(&self, attempt: AttemptId) -> Folder {
        Folder::at(self.path.join(ATTEMPTS).join(attempt.to_string()))
    }

    pub fn attempts(&self) -> Result<Vec<AttemptId>> {
        let parse = |name: &str| {
            let (job, restarts) = name.split_once('.')?;
            Some(AttemptId { job: JobId(job.parse().ok()?), restarts: restarts.parse().ok()? })
        };
        let folder = self.path.join(ATTEMPTS);
        let entries: io::Result<Vec<_>> = folder.read_dir().and_then(Iterator::collect);
        let entries = entries.with_context(|| format!("cannot list {}", folder.display()))?;
        Ok(entries.iter().filter_map(|entry| parse(entry.file_name().to_str()?)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(path: &Path) -> String {
        Spool::open(path).err().unwrap().to_string()
    }

    #[test]
    fn the_incarnation_lasts_until_a_reboot_or_a_new_spool() {
        let scratch = tempfile::tempdir().unwrap();
        let incarnation = |name: &str, boot: &str| {
            let mut spool = Spool::open(&scratch.path().join(name)).unwrap();
            spool.update(|state| state.boot = boot.into()).unwrap();
            spool.incarnation()
        };
        let first = incarnation("a", "one");
        assert_eq!(incarnation("a", "one"), first);
        assert_ne!(incarnation("b", "one"), first);
        assert_ne!(incarnation("a", "two"), first);
    }

    #[test]
    fn a_spool_in_use_damaged_or_newer_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(scratch.path()).unwrap();
        assert!(refusal(scratch.path()).contains("another agent"));
        spool.update(|state| state.version = 2).unwrap();
        drop(spool);
        assert!(refusal(scratch.path()).contains("version 2"));
        fs::write(scratch.path().join(STATE), "").unwrap();
        assert!(refusal(scratch.path()).contains("damaged"));
    }
}
