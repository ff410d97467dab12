//! The node's copy of the controller's configuration files.

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use skerry_proto::dial::RunDir;
use skerry_proto::v1;
use skerry_proto::v1::enrolment_client::EnrolmentClient;
use tokio::task::spawn_blocking;
use tonic::transport::Channel;

use crate::link::plainly;
use crate::spool::write_private;

const MAIN_FILE: &str = "slurm.conf";
/// A link to the one of `VERSIONS` that is whole, while the other may be written.
const CURRENT: &str = "conf";
const VERSIONS: [&str; 2] = ["conf.0", "conf.1"];
/// A configuration's 16 MiB, and the descriptions of hardware that it names.
const MAX_BYTES: usize = 64 << 20;

type Files = BTreeMap<String, String>;

#[derive(Clone)]
pub struct ConfigCopy {
    folder: PathBuf,
    /// The controller's digest of what was last fetched.
    digest: Option<Vec<u8>>,
}

impl ConfigCopy {
    pub(super) fn within(folder: &Path) -> Self {
        Self { folder: folder.into(), digest: None }
    }

    pub fn main_file(&self) -> PathBuf {
        self.folder.join(CURRENT).join(MAIN_FILE)
    }

    pub(crate) fn is_of(&self, digest: &[u8]) -> bool {
        self.digest.as_deref() == Some(digest)
    }

    /// Files that this agent cannot load leave the old ones in place.
    pub(crate) async fn fetch(&mut self, channel: Channel) -> Result<()> {
        let mut client = EnrolmentClient::new(channel).max_decoding_message_size(MAX_BYTES);
        let answer = client.get_configuration(v1::GetConfigurationRequest {}).await;
        let v1::Configuration { digest, files } = answer.map_err(plainly)?.into_inner();
        let files = files.into_iter().map(|file| (file.name, file.text)).collect();
        let copy = self.clone();
        spawn_blocking(move || copy.store(files)).await??;
        self.digest = Some(digest);
        Ok(())
    }

    /// Shows the copy to commands and jobs, at a path that is the same on every node.
    pub(crate) fn publish(&self, run_dir: &RunDir) -> Result<PathBuf> {
        let file = run_dir.configuration();
        link(&self.folder.join(CURRENT), file.parent().unwrap_or(&run_dir.0))?;
        Ok(file)
    }

    fn store(&self, mut files: Files) -> Result<()> {
        files.entry(MAIN_FILE.into()).or_default();
        let current = self.folder.join(CURRENT);
        if read_all(&current).is_ok_and(|stored| stored == files) {
            return Ok(());
        }
        let is_first_in_use = current.read_link().is_ok_and(|it| it == Path::new(VERSIONS[0]));
        let version = Path::new(VERSIONS[usize::from(is_first_in_use)]);
        let draft = self.folder.join(version);
        fs::remove_dir_all(&draft).ok();
        fs::create_dir(&draft).with_context(|| format!("cannot make {}", draft.display()))?;
        for (name, text) in files {
            ensure!(Path::new(&name).file_name() == Some(name.as_ref()), "{name:?} names no file");
            write_private(&draft.join(&name), text.as_bytes())?;
            fs::set_permissions(draft.join(&name), PermissionsExt::from_mode(0o644))?;
        }
        skerry_config::load(Some(&draft.join(MAIN_FILE)))?;
        link(version, &current)
    }
}

fn read_all(folder: &Path) -> io::Result<Files> {
    let read = |entry: fs::DirEntry| {
        Ok((entry.file_name().to_string_lossy().into(), fs::read_to_string(entry.path())?))
    };
    folder.read_dir()?.map(|entry| read(entry?)).collect()
}

/// Leaves no moment without a link.
fn link(target: &Path, path: &Path) -> Result<()> {
    let unfinished = path.with_extension(format!("new{}", std::process::id()));
    fs::remove_file(&unfinished).ok();
    let linked = symlink(target, &unfinished).and_then(|()| fs::rename(&unfinished, path));
    linked.with_context(|| format!("cannot make the link {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_is_replaced_whole_or_not_at_all() {
        let scratch = tempfile::tempdir().unwrap();
        let copy = ConfigCopy::within(scratch.path());
        let files = |files: &[(&str, &str)]| -> Files {
            files.iter().map(|&(name, text)| (name.into(), text.into())).collect()
        };
        let stored = || read_all(&scratch.path().join(CURRENT)).unwrap();
        for good in [
            files(&[(MAIN_FILE, "KillWait=1"), ("gres.conf", "")]),
            files(&[(MAIN_FILE, "KillWait=2")]),
            files(&[(MAIN_FILE, "KillWait=3")]),
        ] {
            copy.store(good.clone()).unwrap();
            for bad in [(MAIN_FILE, "KillWait=soon"), ("../key.pem", ""), ("..", ""), ("", "")] {
                assert!(copy.store(files(&[bad])).is_err(), "{bad:?}");
            }
            assert_eq!(stored(), good);
        }
        copy.store(Files::new()).unwrap();
        assert_eq!(stored(), files(&[(MAIN_FILE, "")]));
    }
}
