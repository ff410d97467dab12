//! A runtime for one role. When the role ends, so does every task and connection that it had.

use anyhow::Result;
use tokio::runtime::Runtime;

use crate::{off_thread, serving_runtime};

pub struct Stint(Option<Runtime>);

impl Stint {
    pub fn begin() -> Result<Self> {
        serving_runtime().map(|runtime| Self(Some(runtime)))
    }

    /// The work starts at once, and goes on whether or not its result is awaited.
    pub fn spawn<T, W>(&self, work: W) -> impl Future<Output = Result<T>> + use<T, W>
    where
        T: Send + 'static,
        W: Future<Output = Result<T>> + Send + 'static,
    {
        let task = self.0.as_ref().map(|runtime| runtime.spawn(work));
        async { task.ok_or_else(|| anyhow::anyhow!("its threads have ended"))?.await? }
    }

    /// Returns once its tasks are gone, and with them their hold on the doors and the store.
    pub async fn end(mut self) {
        // A look-up that hangs on a directory server must not hold up the next role.
        let (runtime, patience) = (self.0.take(), std::time::Duration::from_millis(200));
        off_thread(move || runtime.map(|runtime| runtime.shutdown_timeout(patience))).await;
    }
}

impl Drop for Stint {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
