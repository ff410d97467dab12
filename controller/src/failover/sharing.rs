//! Keeping controllers that share a cluster from drifting apart, or from going on alone by mistake.

use std::fs::File;

use anyhow::{Result, ensure};
use skerry_config::Settings;
use skerry_proto::Fingerprint;

use crate::records::position::{self, Lineage};
use crate::store::{StateFolder, Store};

/// While it is in a state folder, other controllers may be leading the same cluster.
const MARK: &str = "shared";
/// The beginnings of the keys in which controllers may differ.
const OWN_KEYS: [&str; 6] =
    ["statesavelocation", "slurmctldlog", "slurmctldpid", "slurmctlddebug", "dashboard", "etcd"];

pub(super) fn begin(folder: &StateFolder) -> std::io::Result<()> {
    File::create(folder.path().join(MARK))?;
    File::open(folder.path())?.sync_all()
}

/// For the leader that has stopped the others, and so has the last word.
pub(super) fn end(folder: &StateFolder) {
    std::fs::remove_file(folder.path().join(MARK)).ok();
}

/// For a controller without etcd. Beside a leader it would give ids twice and run jobs twice.
pub fn go_on_alone(store: &dyn Store, folder: &StateFolder, settings: &Settings) -> Result<()> {
    if position::footing(store)?.lineage != Lineage::Logged {
        return Ok(());
    }
    ensure!(
        settings.controller.hosts.len() <= 1,
        "it is one of several controllers' states, but slurm.conf has no EtcdEndpoints: put them \
         back or, to go on alone, leave one SlurmctldHost"
    );
    ensure!(
        !folder.path().join(MARK).exists(),
        "it is one of several controllers' states, but slurm.conf has no EtcdEndpoints. If all the \
         others are stopped for good, and this one was the last to lead, remove the file {MARK} there"
    );
    Ok(position::leave_log(store)?)
}

/// Of all that controllers must agree on.
pub fn digest(settings: &Settings) -> Fingerprint {
    let is_own = |word: &&str| {
        OWN_KEYS
            .iter()
            .any(|key| word.get(..key.len()).is_some_and(|it| it.eq_ignore_ascii_case(key)))
    };
    let words = settings.copy.iter().flat_map(|file| file.text.split_whitespace());
    Fingerprint::of(Vec::from_iter(words.filter(|word| !is_own(word))).join(" ").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_agree_but_for_comments_spacing_and_each_controllers_own_places() {
        let digest_of = |text: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            digest(&skerry_config::load_with_copy(Some(file.path())).unwrap().settings)
        };
        let first = digest_of("StateSaveLocation=/a\nNodeName=n[1-2]\n");
        assert!(first == digest_of("# b\r\nNodeName = n[1-2]\r\nstatesavelocation=/b\r\n"));
        assert!(first != digest_of("StateSaveLocation=/a\nNodeName=n1\n"));
    }
}
