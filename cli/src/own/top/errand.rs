//! Work that may block, done beside the screen's thread.

use anyhow::{Context, Result};
use tokio::sync::oneshot;

/// One piece of work at a time. Its thread is never waited for, so a hung file system cannot keep
/// the command from ending.
pub struct Errand<T>(Option<oneshot::Receiver<T>>);

impl<T: Send + 'static> Errand<T> {
    pub fn idle() -> Self {
        Self(None)
    }

    pub fn is_busy(&self) -> bool {
        self.0.is_some()
    }

    pub fn start(&mut self, work: impl FnOnce() -> T + Send + 'static) -> Result<()> {
        let (sender, receiver) = oneshot::channel();
        std::thread::Builder::new()
            .spawn(move || drop(sender.send(work())))
            .context("cannot start a thread")?;
        self.0 = Some(receiver);
        Ok(())
    }

    /// Never returns while idle, and loses nothing if it is cancelled.
    pub async fn done(&mut self) -> T {
        if let Some(receiver) = &mut self.0 {
            let result = receiver.await;
            self.0 = None;
            if let Ok(result) = result {
                return result;
            }
        }
        std::future::pending().await
    }
}
