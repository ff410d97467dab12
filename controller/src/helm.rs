//! What administrators ask of the controller's process, which its command carries out.

use skerry_config::LogLevel;
use tokio::sync::{Notify, watch};

#[derive(Default)]
pub struct Helm {
    log_level: watch::Sender<LogLevel>,
    shutdown: Notify,
}

impl Helm {
    pub(crate) fn set_log_level(&self, level: LogLevel) {
        self.log_level.send_replace(level);
    }

    pub(crate) fn shut_down(&self) {
        self.shutdown.notify_one();
    }

    /// Passes on each new level of the log, and returns once the controller is told to stop.
    pub async fn follow(&self, mut set_log_level: impl FnMut(LogLevel)) {
        let mut levels = self.log_level.subscribe();
        loop {
            tokio::select! {
                () = self.shutdown.notified() => return,
                Ok(()) = levels.changed() => set_log_level(*levels.borrow_and_update()),
            }
        }
    }
}
