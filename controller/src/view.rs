//! What the writer publishes for everyone else to read.

use std::collections::HashMap;
use std::sync::Arc;

use nix::unistd::{User, geteuid};
use skerry_config::{NodeConfig, Settings};
use skerry_model::Uid;
use skerry_proto::Fingerprint;
use skerry_scheduler::Snapshot;
use tokio::sync::watch;

use crate::identity::Roll;
use crate::listen::is_same_host;

/// Settings that `scontrol` changes until slurm.conf is next read.
#[derive(Clone, Copy)]
pub struct Tuning {
    pub log_level: Option<skerry_config::LogLevel>,
    pub dampening: Option<u16>,
}

/// The settings, with what they say resolved on this machine.
#[derive(Clone)]
pub struct Site {
    pub settings: Arc<Settings>,
    /// Of the copy of the configuration that nodes keep.
    pub digest: Fingerprint,
    own_user: Uid,
    admin_user: Option<Uid>,
    /// Each node's place in the settings.
    places: HashMap<String, usize>,
}

impl Site {
    /// May wait for the user database.
    pub fn new(settings: Settings) -> Self {
        let admin_user = settings.controller.admin_user.as_ref().and_then(|name| {
            let found = User::from_name(name).ok().flatten().map(|user| Uid(user.uid.as_raw()));
            found.or_else(|| name.parse().ok()).or_else(|| {
                tracing::warn!("SlurmUser={name} is no user here, and so no administrator");
                None
            })
        });
        let places = settings.nodes.iter().map(|node| node.name.clone()).zip(0..).collect();
        let parts = settings.copy.iter().flat_map(|file| [&file.name, &file.text]);
        let sums = Vec::from_iter(parts.flat_map(|part| Fingerprint::of(part.as_bytes()).0));
        let (digest, own_user) = (Fingerprint::of(&sums), Uid(geteuid().as_raw()));
        Self { settings: Arc::new(settings), digest, own_user, admin_user, places }
    }

    pub fn tuned(&self, tuning: Tuning) -> Self {
        let mut site = self.clone();
        let Settings { controller, priority, .. } = Arc::make_mut(&mut site.settings);
        controller.files.log_level = tuning.log_level.unwrap_or(controller.files.log_level);
        priority.dampening = tuning.dampening.unwrap_or(priority.dampening);
        site
    }

    /// None for a node that slurm.conf does not list.
    pub fn node(&self, name: &str) -> Option<&NodeConfig> {
        self.settings.nodes.get(*self.places.get(name)?)
    }

    /// Whether a `SlurmctldHost` has this name, with or without its domain.
    pub fn is_controller(&self, name: &str) -> bool {
        self.settings.controller.hosts.iter().any(|host| is_same_host(&host.name, name))
    }

    pub fn has_standby(&self, name: &str) -> bool {
        self.settings.controller.etcd.is_on() && self.is_controller(name)
    }

    /// Root or the user who runs the controller: those who could read its keys anyway.
    pub fn is_keeper(&self, user: Uid) -> bool {
        user == Uid(0) || user == self.own_user
    }

    pub fn is_admin(&self, user: Uid) -> bool {
        self.is_keeper(user) || Some(user) == self.admin_user
    }
}

/// The cluster as of one stored batch.
pub struct View {
    pub snapshot: Snapshot,
    pub batch: u64,
    pub epoch: u64,
    /// When a controller first took charge of this state.
    pub founded: skerry_model::Timestamp,
    pub site: Arc<Site>,
    pub roll: Arc<Roll>,
}

/// Always holds the latest view. It closes when the writer stops.
pub type Views = watch::Receiver<Arc<View>>;
