//! Subscriptions: a snapshot, and then what has changed.
//!
//! Nothing is queued for a watcher. Once it has taken one round, the next is the difference between
//! the latest view and what it was told. So the writer knows nothing of watchers, and a slow one costs less.

mod jobs;
mod queue;
mod ranking;
mod selection;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use skerry_model::{AdminLevel, JobId, JobView, Uid};
use skerry_proto::{OpenCalls, Wire, v1};
use tokio::sync::Semaphore;
use tonic::Status;

use super::Services;
use super::attend::without_steps;
use super::named::hide_secrets;
use crate::identity::{Identity, Viewer};
use crate::off_thread;

const MAX_QUEUE_WATCHERS_PER_USER: u32 = 64;
const ROUNDS_AT_ONCE: usize = 2;
/// Work is followed by a rest of so many times its length.
const REST_PER_WORK: u32 = 10;
const LONGEST_REST: Duration = Duration::from_secs(3);

/// What all watchers share.
pub struct Watchers {
    of_queue: OpenCalls,
    turns: Arc<Semaphore>,
    /// It goes with the last watcher of the queue.
    ranker: Mutex<Weak<ranking::Ranker>>,
}

impl Default for Watchers {
    fn default() -> Self {
        Self {
            of_queue: OpenCalls::at_most(MAX_QUEUE_WATCHERS_PER_USER),
            turns: Arc::new(Semaphore::new(ROUNDS_AT_ONCE)),
            ranker: Mutex::default(),
        }
    }
}

impl Watchers {
    /// Does a part of a round off the runtime, and also gives the rest that is due for it.
    async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> (T, Duration) {
        let turn = self.turns.clone().acquire_owned().await;
        off_thread(move || {
            let (_turn, began) = (turn, Instant::now());
            (work(), rest_after(began))
        })
        .await
    }
}

fn rest_after(began: Instant) -> Duration {
    began.elapsed().saturating_mul(REST_PER_WORK).min(LONGEST_REST)
}

/// Whom a round is for.
struct Reader {
    viewer: Viewer,
    user: Option<Uid>,
    is_admin: bool,
}

impl Reader {
    fn row(&self, view: &JobView) -> v1::JobView {
        let mut row: v1::JobView = view.to_wire();
        if !self.is_admin && self.user != Some(view.job.owner.uid) {
            hide_secrets(&mut row);
        }
        row
    }
}

impl Services {
    /// Asked before each round, since a subscription can outlast a setting or an operator's rights.
    async fn reader(&self, identity: &Identity) -> Result<Reader, Status> {
        if let Some(user) = identity.user().filter(|_| identity.is_admin())
            && !self.view().site.is_admin(user.caller.uid)
        {
            let name = self.users.owner(user).await.user;
            if self.view().snapshot.accounts().admin_level(&name) < AdminLevel::Operator {
                return Err(Status::unavailable("your admin level has changed"));
            }
        }
        let user = identity.user().map(|user| user.caller.uid);
        Ok(Reader { viewer: self.viewer(identity).await, user, is_admin: identity.is_admin() })
    }
}

/// The live records as a watcher has them.
#[derive(Default)]
struct Told(BTreeMap<JobId, JobView>);

impl Told {
    /// Gives the records that differ, and the ids of those that are no longer among them.
    fn replace(&mut self, views: impl Iterator<Item = JobView>) -> (Vec<JobView>, Vec<JobId>) {
        let (mut before, mut changed) = (std::mem::take(&mut self.0), Vec::new());
        for view in views.map(without_steps) {
            if before.remove(&view.job.id).as_ref() != Some(&view) {
                changed.push(view.clone());
            }
            self.0.insert(view.job.id, view);
        }
        (changed, before.into_keys().collect())
    }
}
