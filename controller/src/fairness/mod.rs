//! Keeping one user's flood from starving the others.
//!
//! Only a few of a user's calls are worked on at a time, and the rest wait their turn here. So the
//! writer's queue and the readers' threads always have room for somebody else, and a user who is
//! alone loses nothing: the next call begins as soon as one ends.

mod bucket;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use skerry_config::RateLimit;
use skerry_model::Uid;
use skerry_proto::slow_down;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic::body::Body;

use self::bucket::Bucket;
use crate::identity::User;
use crate::lock;
use crate::statistics::Statistics;

/// Enough to fill a group commit, and a small part of the writer's queue.
const CHANGES_AT_ONCE: usize = 64;
const QUERIES_AT_ONCE: usize = 4;
/// Of one user's requests that wait for a turn.
const WAITING_BYTES: usize = 64 << 20;
/// By then a step that has no answer is waiting for room in its job, which costs nothing.
const STEP_TURN: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(60);
/// With more, the users who have no call open are forgotten.
const MAX_USERS: usize = 65_536;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// It is never held back: it waits for a job, or keeps one alive, or costs nothing.
    Free,
    Change,
    Step,
    Query,
    /// A query whose answer comes in pages.
    Listing,
}

fn kind_of(path: &str) -> Kind {
    match path.strip_prefix("/skerry.v1.Controller/") {
        None | Some("Ping" | "WaitJob" | "AttendJob" | "AttendStep" | "Backup") => Kind::Free,
        Some("CreateStep") => Kind::Step,
        // Only their opening takes a turn. From then on they pace themselves.
        Some("WatchJobs" | "WatchQueue") => Kind::Query,
        Some("TestSubmit" | "ExplainJob" | "DescribeCluster" | "ListHealth") => Kind::Query,
        Some("ListJobs" | "ReadHistory" | "ListPriorities" | "ListShares" | "GetAccounts") => {
            Kind::Listing
        }
        Some(_) => Kind::Change,
    }
}

/// One user's part of the controller.
struct Allowance {
    changes: Arc<Semaphore>,
    queries: Arc<Semaphore>,
    waiting_bytes: Semaphore,
    bucket: Mutex<Bucket>,
    logged: Mutex<Option<Instant>>,
}

impl Allowance {
    fn new() -> Self {
        Self {
            changes: Arc::new(Semaphore::new(CHANGES_AT_ONCE)),
            queries: Arc::new(Semaphore::new(QUERIES_AT_ONCE)),
            waiting_bytes: Semaphore::new(WAITING_BYTES),
            bucket: Mutex::new(Bucket::new(Instant::now())),
            logged: Mutex::default(),
        }
    }

    fn may_log(&self, interval: Duration) -> bool {
        let mut logged = lock(&self.logged);
        let is_due = logged.is_none_or(|at| at.elapsed() >= interval);
        if is_due {
            *logged = Some(Instant::now());
        }
        is_due
    }

    /// Reads the request meanwhile. Left unread, it would fill the window of a connection that it
    /// shares with the calls ahead of it and, through an agent, with the whole node.
    async fn wait(
        &self,
        turns: &Arc<Semaphore>,
        body: &mut Body,
    ) -> Result<OwnedSemaphorePermit, Status> {
        let (mut frames, mut room) = (Vec::new(), Vec::new());
        while let Some(frame) = body.frame().await.transpose()? {
            let bytes = frame.data_ref().map_or(0, |data| data.len());
            let taken = self.waiting_bytes.try_acquire_many(bytes.try_into().unwrap_or(u32::MAX));
            room.push(taken.map_err(|_| slow_down("too many of your requests are waiting"))?);
            frames.push(Ok::<_, Status>(frame));
        }
        *body = Body::new(StreamBody::new(tokio_stream::iter(frames)));
        turns.clone().acquire_owned().await.map_err(|_| crate::writer::stopping())
    }
}

pub struct Fairness {
    users: Mutex<HashMap<Uid, Arc<Allowance>>>,
    statistics: Arc<Statistics>,
}

/// A call's right to be worked on.
pub struct Turn {
    kind: Kind,
    permit: OwnedSemaphorePermit,
    _allowance: Arc<Allowance>,
}

impl Fairness {
    pub fn new(statistics: Arc<Statistics>) -> Self {
        Self { users: Mutex::default(), statistics }
    }

    fn allowance(&self, user: Uid) -> Arc<Allowance> {
        let mut users = lock(&self.users);
        if users.len() >= MAX_USERS {
            users.retain(|_, allowance| Arc::strong_count(allowance) > 1);
        }
        users.entry(user).or_insert_with(|| Arc::new(Allowance::new())).clone()
    }

    /// None for a call that needs no turn.
    pub async fn turn(
        &self,
        user: User,
        limit: RateLimit,
        request: &mut Request<Body>,
    ) -> Result<Option<Turn>, Status> {
        let (kind, uid) = (kind_of(request.uri().path()), user.caller.uid);
        if kind == Kind::Free {
            return Ok(None);
        }
        let allowance = self.allowance(uid);
        if limit.is_enabled
            && !user.caller.is_admin
            && !lock(&allowance.bucket).take(&limit, Instant::now())
        {
            self.statistics.count_limited(uid);
            if limit.log_interval.is_some_and(|interval| allowance.may_log(interval)) {
                tracing::warn!(
                    "user {} exceeds the rate limit (rl_enable), and is told to wait",
                    uid.0
                );
            }
            return Err(slow_down("your calls exceed the rate limit"));
        }
        let is_query = matches!(kind, Kind::Query | Kind::Listing);
        let turns = if is_query { &allowance.queries } else { &allowance.changes };
        let permit = match turns.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => {
                self.statistics.count_limited(uid);
                if allowance.may_log(LOG_INTERVAL) {
                    tracing::info!("user {} makes many calls at once, and they take turns", uid.0);
                }
                allowance.wait(turns, request.body_mut()).await?
            }
        };
        Ok(Some(Turn { kind, permit, _allowance: allowance }))
    }
}

impl Turn {
    pub async fn spend_on<E>(
        self,
        call: impl Future<Output = Result<Response<Body>, E>>,
    ) -> Result<Response<Body>, E> {
        let mut call = std::pin::pin!(call);
        if self.kind == Kind::Step {
            if let Ok(answer) = tokio::time::timeout(STEP_TURN, &mut call).await {
                return answer;
            }
            drop(self);
            return call.await;
        }
        let answer = call.await?;
        let has_pages = self.kind == Kind::Listing && !answer.headers().contains_key("grpc-status");
        Ok(if has_pages { answer.map(|pages| self.page_by_page(pages)) } else { answer })
    }

    /// Each page takes a turn of its own, and a reader that pauses (`squeue | less`) holds none.
    fn page_by_page(self, mut pages: Body) -> Body {
        let (sender, relayed) = mpsc::channel(1);
        tokio::spawn(async move {
            let (turns, mut permit) = (self.permit.semaphore().clone(), Some(self.permit));
            while let Ok(room) = sender.reserve().await {
                let _turn = match permit.take() {
                    Some(first) => Some(first),
                    None => turns.clone().acquire_owned().await.ok(),
                };
                let Some(page) = pages.frame().await else { break };
                room.send(page);
            }
        });
        Body::new(StreamBody::new(ReceiverStream::new(relayed)))
    }
}
