//! The controller daemon: the scheduler behind a single writer, a durable store, and gRPC.
//!
//! A call passes the gate (`identity`), is checked by its service (`rpc`), and is either answered from
//! the latest `view` or queued for the `writer`, which saves `records` in the `store` before it answers.

mod attendance;
pub mod backup;
mod daemon;
mod directory;
mod failover;
mod fairness;
mod helm;
mod hooks;
mod identity;
mod listen;
mod mail;
mod metrics;
mod records;
mod rpc;
#[cfg(test)]
mod simulation;
mod statistics;
mod store;
#[cfg(test)]
mod tests;
mod view;
mod waiters;
mod web;
mod writer;

use std::any::Any;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use daemon::{Controller, serving_runtime};
pub use failover::Candidate;
pub use helm::Helm;
pub use records::copy_finished_job;
use skerry_config::{ConfigError, Notice, Settings};
use skerry_model::Timestamp;
pub use store::StateFolder;

/// Names in the log each key that is not honoured.
pub fn log_unsupported(notices: &[Notice]) {
    for notice in notices.iter().filter(|notice| notice.is_unsupported()) {
        tracing::warn!("{notice}");
    }
}

fn load_settings(file: &Path) -> Result<Settings, ConfigError> {
    let loaded = skerry_config::load_with_copy(Some(file))?;
    log_unsupported(&loaded.notices);
    Ok(loaded.settings)
}

fn now() -> Timestamp {
    std::time::SystemTime::now().into()
}

/// What these locks guard is sound at every step, so another thread's panic does not spoil it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For work that may wait on a disk or a directory server.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task.
        Err(Err(_)) => std::future::pending().await,
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no reason given")
}
