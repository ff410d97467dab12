//! Noticing that the part of slurm.conf which an agent reads for itself has changed.

use std::time::Duration;

use skerry_config::{Confinement, HardwareSources, HealthSettings, Settings};
use tokio::signal::unix::Signal;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::enrolment::ConfigCopy;
use crate::forward::Upstream;

const FETCH_PATIENCE: Duration = Duration::from_secs(60);
/// After a fetch that failed, unless the controller has news sooner.
const FETCH_PAUSE: Duration = Duration::from_secs(30);

/// Where news of the configuration comes from.
pub struct Feed {
    pub digests: watch::Receiver<Vec<u8>>,
    pub link: Upstream,
    /// None if the agent has a file of its own.
    pub copy: Option<ConfigCopy>,
    /// `systemctl reload` sends them.
    pub hangups: Signal,
}

impl Feed {
    /// Returns when the file may have changed.
    async fn next(&mut self) {
        tokio::select! {
            Ok(()) = self.digests.changed() => {}
            _ = self.hangups.recv() => tracing::info!("reading the configuration again"),
        }
        while let Err(problem) = self.refresh_copy().await {
            tracing::warn!("the old configuration stays in force: {problem:#}");
            timeout(FETCH_PAUSE, self.digests.changed()).await.ok();
        }
    }

    async fn refresh_copy(&mut self) -> anyhow::Result<()> {
        let (digest, link) = (self.digests.borrow_and_update().clone(), self.link.borrow().clone());
        match (self.copy.as_mut().filter(|copy| !copy.is_of(&digest)), link) {
            (Some(copy), Ok(channel)) => timeout(FETCH_PATIENCE, copy.fetch(channel)).await?,
            // A link that comes up again tells the digest again.
            _ => Ok(()),
        }
    }
}

/// Everything else that can change comes with the controller's Welcome.
fn own_part<'a>(
    settings: &'a Settings,
    node: &str,
) -> (&'a HealthSettings, &'a Confinement, Option<(&'a HardwareSources, bool)>) {
    let own = settings.nodes.iter().find(|it| it.name == node);
    (
        &settings.agent.health,
        &settings.agent.confinement,
        own.map(|node| (&node.sources, node.pretend)),
    )
}

/// Reads the file when the link comes up, the controller is reconfigured, or SIGHUP asks. Returns
/// once it differs. A bad file leaves the old one in force.
pub async fn changed(current: &Settings, node: &str, mut feed: Feed) -> Settings {
    while let Some(file) = current.source.clone() {
        feed.next().await;
        match spawn_blocking(move || skerry_config::load(Some(&file))).await {
            Ok(Ok(loaded)) if own_part(&loaded.settings, node) != own_part(current, node) => {
                let mut settings = loaded.settings;
                // The spool holds the running jobs, and the controller is where it was.
                settings.agent.files = current.agent.files.clone();
                settings.controller = current.controller.clone();
                return settings;
            }
            Ok(Err(error)) => tracing::warn!("the old configuration stays in force: {error}"),
            _ => {}
        }
    }
    std::future::pending().await
}
