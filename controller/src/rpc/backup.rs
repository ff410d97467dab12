//! Streaming a backup, and reading the history through now and then.

use std::time::Duration;

use skerry_proto::v1;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::Services;
use crate::store::StoreError;
use crate::{backup, off_thread};

/// A reader that stalls keeps old records alive, and the next backup waiting.
const SEND_PATIENCE: Duration = Duration::from_secs(60);
/// Late enough to cost a restart nothing.
const FIRST_SCRUB: Duration = Duration::from_secs(600);
const SCRUB_INTERVAL: Duration = Duration::from_secs(24 * 3600);

pub type Pieces = ReceiverStream<Result<v1::BackupPiece, Status>>;

impl Services {
    pub(super) fn start_backup(&self, standby: &str) -> Pieces {
        let what = match standby {
            "" => "a backup".into(),
            name => format!("the copy for {}", skerry_model::Text::from(name)),
        };
        let (store, cluster) = (self.store.clone(), self.view().site.settings.cluster_name.clone());
        let ((pieces, stream), runtime) = (mpsc::channel(2), Handle::current());
        tokio::task::spawn_blocking(move || {
            let send = |piece| {
                let sent = runtime.block_on(pieces.send_timeout(piece, SEND_PATIENCE));
                sent.map_err(|_| StoreError::Failed("the caller has stopped reading".into()))
            };
            match backup::write(&*store, cluster, |bytes| send(Ok(v1::BackupPiece { bytes }))) {
                Ok(()) => tracing::info!("{what} was taken"),
                Err(error) => {
                    tracing::error!("{what} failed: {error}");
                    send(Err(error.into())).ok();
                }
            }
        });
        Pieces::new(stream)
    }

    /// Finds damage in the parts of the history that nobody reads.
    pub async fn scrub(self) -> std::convert::Infallible {
        tokio::time::sleep(FIRST_SCRUB).await;
        loop {
            let store = self.store.clone();
            if let Err(damage @ StoreError::Damaged(_)) =
                off_thread(move || store.copy(&mut |_, _| Ok(()))).await
            {
                tracing::error!("{damage}: restore a backup");
            }
            tokio::time::sleep(SCRUB_INTERVAL).await;
        }
    }
}
