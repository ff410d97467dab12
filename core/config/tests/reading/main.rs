//! Configurations written to a scratch folder and read back.

mod cluster;
mod confinement;
mod copy;
mod etcd;
mod fabric;
mod gpus;
mod health;
mod history;
mod hooks;
mod nodes;
mod priority;
mod properties;
mod syntax;

use std::path::PathBuf;

use skerry_config::{ConfigError, Loaded, NoticeKind, Settings};
use skerry_topology::Machine;
use tempfile::TempDir;

struct Site(TempDir);

impl Site {
    fn new(slurm_conf: impl AsRef<[u8]>) -> Self {
        Self(TempDir::new().expect("a scratch folder")).with("slurm.conf", slurm_conf)
    }

    fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.with_file_name("")).expect("a writable folder");
        std::fs::write(path, contents).expect("a writable file");
        self
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("slurm.conf")
    }

    fn inspect(&self) -> Result<Loaded, ConfigError> {
        skerry_config::inspect(&self.path())
    }

    /// Without their source, so that those of different sites compare.
    fn settings(&self) -> Settings {
        let loaded = skerry_config::load(Some(&self.path())).expect("a good configuration");
        Settings { source: None, ..loaded.settings }
    }

    fn machine(&self) -> Machine {
        self.settings().nodes[0].machine.as_deref().expect("a node with sizes").clone()
    }

    fn keys(&self, kind: NoticeKind) -> Vec<String> {
        let notices = self.inspect().expect("a readable configuration").notices;
        notices.iter().filter(|notice| notice.kind == kind).map(|n| n.key.to_string()).collect()
    }

    /// With paths relative to the site.
    fn error(&self) -> String {
        let error = skerry_config::load(Some(&self.path())).expect_err("a bad configuration");
        error.to_string().replace(&format!("{}/", self.0.path().display()), "")
    }
}

#[track_caller]
fn assert_refused(site: &Site, place: &str, cause: &str) {
    let error = site.error();
    assert!(error.starts_with(&format!("{place}: ")) && error.contains(cause), "{error}");
}
