//! `WatchQueue`: following the head of the queue, and the nodes.

use std::collections::HashMap;
use std::time::Duration;

use prost::Message;
use skerry_config::Private;
use skerry_proto::{Wire, v1};
use tokio::time::{Instant, sleep, timeout_at};
use tonic::Status;

use super::ranking::{RankedNode, Ranking};
use super::selection::Selection;
use super::{Reader, Told};
use crate::identity::Identity;
use crate::rpc::Services;
use crate::rpc::attend::{Feed, Updates};
use crate::rpc::list::PAGE_BYTES;
use crate::writer::stopping;

const SHORTEST_REST: Duration = Duration::from_millis(250);
/// So that a caller can tell a quiet cluster from a controller that hangs.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// What one watcher has asked for, and has been told.
struct Progress {
    selection: Selection,
    jobs: Told,
    nodes: HashMap<String, v1::NodeUse>,
    summary: Option<v1::QueueSummary>,
    controller_started: i64,
}

/// Takes as many rows as fill a message.
fn page<T: Message>(rows: &mut impl Iterator<Item = T>) -> Vec<T> {
    let (mut page, mut bytes) = (Vec::new(), 0);
    while bytes < PAGE_BYTES
        && let Some(row) = rows.next()
    {
        bytes += row.encoded_len();
        page.push(row);
    }
    page
}

fn node_use(node: &RankedNode, Reader { viewer, .. }: &Reader) -> v1::NodeUse {
    let mut view: v1::NodeView = node.view.to_wire();
    if !viewer.sees(Private::Partitions) {
        view.partitions.clear();
    }
    let seen = node.tenants.iter().filter(|(job, _)| viewer.sees_job(job));
    let tenants = seen.map(|(job, gpus)| v1::Tenant {
        job: job.id.0,
        user: job.owner.user.clone(),
        gpus: gpus.0,
    });
    v1::NodeUse { node: Some(view), tenants: tenants.collect() }
}

impl Progress {
    /// Gives the messages of a round, or none if nothing has changed.
    fn advance(&mut self, ranking: &Ranking, reader: &Reader) -> Vec<v1::QueueChanges> {
        let summary = self.summarise(ranking, reader);
        let snapshot = &ranking.view.snapshot;
        let views =
            summary.order.iter().filter_map(|&id| snapshot.job_view(skerry_model::JobId(id)));
        let (changed, gone) = self.jobs.replace(views);
        let shows_nodes = self.selection.with_nodes && !summary.hides_nodes;
        let (nodes, gone_nodes) =
            self.replace_nodes(if shows_nodes { &ranking.nodes } else { &[] }, reader);
        let summary = Some(summary).filter(|it| self.summary.as_ref() != Some(it));
        if let Some(summary) = &summary {
            self.summary = Some(summary.clone());
        } else if changed.is_empty() && nodes.is_empty() && gone_nodes.is_empty() {
            return Vec::new();
        }

        let mut jobs = changed.iter().map(|view| reader.row(view)).peekable();
        let (mut nodes, mut messages) = (nodes.into_iter().peekable(), Vec::new());
        loop {
            let mut changes = v1::JobChanges { jobs: page(&mut jobs), ..Default::default() };
            let some_nodes = page(&mut nodes);
            if jobs.peek().is_none() && nodes.peek().is_none() {
                changes.gone = gone.iter().map(|id| id.0).collect();
                let (jobs, nodes) = (Some(changes), some_nodes);
                messages.push(v1::QueueChanges { jobs, nodes, gone_nodes, summary });
                return messages;
            }
            let jobs = Some(v1::JobChanges { has_more: true, ..changes });
            messages.push(v1::QueueChanges { jobs, nodes: some_nodes, ..Default::default() });
        }
    }

    fn summarise(&self, ranking: &Ranking, reader: &Reader) -> v1::QueueSummary {
        let mut summary = v1::QueueSummary {
            cluster: ranking.view.site.settings.cluster_name.clone(),
            controller_started: self.controller_started,
            hides_nodes: !reader.viewer.sees(Private::Nodes),
            ..Default::default()
        };
        let (mut started, mut waiting) = (0, 0);
        for ranked in &ranking.jobs {
            let is_seen =
                (reader.is_admin || !ranked.is_hidden) && reader.viewer.sees_job(&ranked.job);
            if !is_seen || !self.selection.picks(ranked) {
                continue;
            }
            let (records, tasks) = match ranked.is_waiting {
                true => (&mut waiting, &mut summary.waiting),
                false => (&mut started, &mut summary.started),
            };
            *tasks += u64::from(ranked.tasks);
            *records += 1;
            match *records <= self.selection.limit {
                true => summary.order.push(ranked.job.id.0),
                false => summary.left_out += 1,
            }
        }
        summary
    }

    /// Gives the nodes that differ, and the names of those that are no longer among them.
    fn replace_nodes(
        &mut self,
        nodes: &[RankedNode],
        reader: &Reader,
    ) -> (Vec<v1::NodeUse>, Vec<String>) {
        let (mut before, mut changed) = (std::mem::take(&mut self.nodes), Vec::new());
        for node in nodes {
            let (name, used) = (&node.view.record.name, node_use(node, reader));
            if before.remove(name).as_ref() != Some(&used) {
                changed.push(used.clone());
            }
            self.nodes.insert(name.clone(), used);
        }
        (changed, before.into_keys().collect())
    }
}

impl Services {
    pub(in crate::rpc) fn start_queue_watch(
        &self,
        identity: Identity,
        request: v1::WatchQueueRequest,
    ) -> Result<Updates<v1::QueueChanges>, Status> {
        let (selection, services) = (Selection::of(request)?, self.clone());
        let admit = |user: crate::identity::User| self.watchers.of_queue.admit(user.caller.uid);
        let place = identity.user().map(admit).transpose()?;
        Ok(Feed::start(None, |feed| async move {
            let _held = place;
            services.follow_queue(identity, selection, feed).await
        }))
    }

    async fn follow_queue(
        self,
        identity: Identity,
        selection: Selection,
        feed: Feed<v1::QueueChanges>,
    ) -> Result<(), Status> {
        let ((jobs, nodes, summary), controller_started) = (Default::default(), self.started.0);
        let mut progress = Progress { selection, jobs, nodes, summary, controller_started };
        let (ranker, mut views) = (self.watchers.ranker(), self.views.clone());
        let mut last_sent = Instant::now();
        loop {
            views.mark_unchanged();
            let (ranking, reader) =
                (ranker.fresh(&self.views).await, self.reader(&identity).await?);
            let advance = move || (progress.advance(&ranking, &reader), progress);
            let (messages, rest);
            ((messages, progress), rest) = self.watchers.work(advance).await;
            for message in messages {
                feed.send(message).await?;
                last_sent = Instant::now();
            }
            sleep(rest.max(SHORTEST_REST)).await;
            loop {
                if last_sent.elapsed() >= HEARTBEAT {
                    feed.send(v1::QueueChanges::default()).await?;
                    last_sent = Instant::now();
                }
                if let Ok(changed) = timeout_at(last_sent + HEARTBEAT, views.changed()).await {
                    break changed.map_err(|_| stopping())?;
                }
            }
        }
    }
}
