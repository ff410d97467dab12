//! The controller's subscriptions, in whole rounds and through its restarts.

use std::time::Duration;

use skerry_model::{JobId, JobRef, JobView, NodeView};
use skerry_proto::{Malformed, Wire, v1};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tonic::{Response, Status, Streaming};

use super::link::{Retry, Stub, Tries};
use super::{CallError, Link, unary};

/// Three of the controller's heartbeats.
const SILENCE: Duration = Duration::from_secs(15);

pub enum News<Round> {
    /// It replaces all that came before.
    Snapshot(Round),
    Changes(Round),
    /// The controller is away, for this cause. A snapshot comes once it is back.
    Lost(String),
}

#[derive(Default)]
pub struct JobRound {
    pub jobs: Vec<JobView>,
    pub gone: Vec<JobId>,
}

pub struct NodeUse {
    pub view: NodeView,
    pub tenants: Vec<v1::Tenant>,
}

#[derive(Default)]
pub struct QueueRound {
    pub jobs: JobRound,
    pub nodes: Vec<NodeUse>,
    pub gone_nodes: Vec<String>,
    pub summary: Option<v1::QueueSummary>,
}

impl JobRound {
    /// Tells whether that was the round's last message.
    fn add(&mut self, changes: v1::JobChanges) -> Result<bool, Malformed> {
        self.jobs.extend(Vec::<JobView>::from_wire(changes.jobs)?);
        self.gone.extend(changes.gone.into_iter().map(JobId));
        Ok(!changes.has_more)
    }
}

impl QueueRound {
    fn add(&mut self, changes: v1::QueueChanges) -> Result<bool, Malformed> {
        for v1::NodeUse { node, tenants } in changes.nodes {
            self.nodes.push(NodeUse { view: Wire::from_wire(node)?, tenants });
        }
        self.gone_nodes.extend(changes.gone_nodes);
        self.summary = changes.summary;
        changes.jobs.map_or(Ok(false), |jobs| self.jobs.add(jobs))
    }
}

/// A subscription, which lasts until it is dropped.
pub struct Feed<Round> {
    news: mpsc::Receiver<Result<News<Round>, CallError>>,
    follower: JoinHandle<()>,
}

impl<Round: Default + Send + 'static> Feed<Round> {
    /// A controller that says nothing for as long as `patience` counts as lost.
    fn start<Message, Opening>(
        link: Link,
        patience: Duration,
        open: impl Fn(Stub) -> Opening + Send + Sync + 'static,
        add: fn(&mut Round, Message) -> Result<bool, Malformed>,
    ) -> Self
    where
        Message: Send + 'static,
        Opening: Future<Output = Result<Response<Streaming<Message>>, Status>> + Send,
    {
        let (sender, news) = mpsc::channel(1);
        let follower = tokio::spawn(async move {
            let silent = |_| Status::unavailable("the controller does not answer");
            let (mut tries, mut is_lost) = (Tries::new(Retry::ForEver), false);
            loop {
                let following = async {
                    let opening = timeout(SILENCE, async { open(link.stub().await?).await });
                    let mut stream = opening.await.map_err(silent)??.into_inner();
                    let (mut round, mut is_first) = (Round::default(), true);
                    while let Some(message) =
                        timeout(patience, stream.message()).await.map_err(silent)??
                    {
                        let news = match add(&mut round, message) {
                            Ok(false) => continue,
                            Ok(true) if is_first => News::Snapshot(std::mem::take(&mut round)),
                            Ok(true) => News::Changes(std::mem::take(&mut round)),
                            Err(malformed) => return Ok(malformed),
                        };
                        (is_first, is_lost) = (false, false);
                        sender.send(Ok(news)).await.ok();
                    }
                    // A reader that has seen all of its jobs end asks for no more.
                    Err::<Malformed, _>(Status::unavailable("the controller has closed the call"))
                };
                let status = match following.await {
                    Ok(malformed) => break sender.send(Err(malformed.into())).await.unwrap_or(()),
                    Err(status) => status,
                };
                if let Err(error) = tries.failed(&status, &link).await {
                    break sender.send(Err(error)).await.unwrap_or(());
                }
                if !std::mem::replace(&mut is_lost, true) {
                    sender.send(Ok(News::Lost(status.message().into()))).await.ok();
                }
            }
        });
        Self { news, follower }
    }

    /// After an error it never returns again. Nothing is lost if it is cancelled, so it suits `select!`.
    pub async fn next(&mut self) -> Result<News<Round>, CallError> {
        match self.news.recv().await {
            Some(news) => news,
            None => std::future::pending().await,
        }
    }
}

impl<Round> Drop for Feed<Round> {
    fn drop(&mut self) {
        self.follower.abort();
    }
}

impl Link {
    /// Drop it once all the jobs have finished.
    pub fn watch_jobs(&self, jobs: &[JobRef]) -> Feed<JobRound> {
        let request = v1::WatchJobsRequest { jobs: jobs.iter().map(ToString::to_string).collect() };
        let open = move |mut stub: Stub| {
            let request = request.clone();
            async move { stub.watch_jobs(request).await }
        };
        Feed::start(self.clone(), Duration::MAX, open, JobRound::add)
    }

    pub fn watch_queue(&self, request: v1::WatchQueueRequest) -> Feed<QueueRound> {
        let open = move |mut stub: Stub| {
            let request = request.clone();
            async move { stub.watch_queue(request).await }
        };
        Feed::start(self.clone(), SILENCE, open, QueueRound::add)
    }

    /// Those that `PrivateData` lets the caller see.
    pub async fn nodes(&self) -> Result<Vec<NodeView>, CallError> {
        let request = v1::DescribeClusterRequest::default();
        Ok(Wire::from_wire(unary!(self, describe_cluster(request), Retry::ForAWhile).await?.nodes)?)
    }
}
