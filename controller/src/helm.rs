//! What passes between a serving controller and the process around it.

use std::sync::{Arc, Mutex, Weak};

use skerry_config::{LogLevel, Settings};
use skerry_proto::Fingerprint;
use skerry_proto::v1::ControllerStatus;
use tokio::sync::watch;

use crate::lock;
use crate::writer::Pulse;

#[derive(Default)]
pub struct Helm {
    log_level: watch::Sender<LogLevel>,
    is_shut_down: watch::Sender<bool>,
    /// The writer's, while there is one.
    pulse: Mutex<Weak<Pulse>>,
    /// Empty for a single controller.
    roster: Mutex<Vec<ControllerStatus>>,
    /// The digest of the leader's.
    settings: Mutex<Option<Fingerprint>>,
    successor: watch::Sender<Option<String>>,
}

impl Helm {
    pub(crate) fn set_log_level(&self, level: LogLevel) {
        self.log_level.send_replace(level);
    }

    pub(crate) fn shut_down(&self) {
        self.is_shut_down.send_replace(true);
    }

    /// Whether an administrator has told the controller to stop.
    pub fn is_shut_down(&self) -> bool {
        *self.is_shut_down.borrow()
    }

    /// Passes on each new level of the log, and returns once the controller is told to stop.
    pub async fn follow(&self, mut set_log_level: impl FnMut(LogLevel)) {
        let (mut levels, mut is_shut_down) =
            (self.log_level.subscribe(), self.is_shut_down.subscribe());
        loop {
            tokio::select! {
                _ = is_shut_down.wait_for(|&is| is) => return,
                Ok(()) = levels.changed() => set_log_level(*levels.borrow_and_update()),
            }
        }
    }

    pub(crate) fn watch_over(&self, pulse: &Arc<Pulse>) {
        *lock(&self.pulse) = Arc::downgrade(pulse);
    }

    /// False if the writer has been at one piece of work ever since the last call.
    pub fn is_working(&self) -> bool {
        lock(&self.pulse).upgrade().is_none_or(|pulse| pulse.has_turned_over())
    }

    pub(crate) fn note_settings(&self, settings: &Settings) {
        *lock(&self.settings) = Some(crate::failover::sharing::digest(settings));
    }

    pub(crate) fn settings(&self) -> Fingerprint {
        lock(&self.settings).unwrap_or(Fingerprint([0; 32]))
    }

    /// Begins a term as the leader.
    pub(crate) fn take_charge(&self, roster: Vec<ControllerStatus>) {
        self.successor.send_replace(None);
        self.set_roster(roster);
    }

    pub(crate) fn set_roster(&self, roster: Vec<ControllerStatus>) {
        *lock(&self.roster) = roster;
    }

    pub(crate) fn roster(&self) -> Vec<ControllerStatus> {
        lock(&self.roster).clone()
    }

    pub(crate) fn hand_over(&self, successor: String) {
        self.successor.send_replace(Some(successor));
    }

    /// Waits until one is named.
    pub(crate) async fn successor(&self) -> String {
        let mut named = self.successor.subscribe();
        let name = named.wait_for(Option::is_some).await.ok().and_then(|name| name.clone());
        name.unwrap_or_default()
    }
}
