//! What top knows and shows. It does no I/O.

use std::time::{Duration, Instant};

use skerry_model::{JobFilter, JobRef, JobView, Text, Uid};
use skerry_proto::{Wire, v1};

use super::detail::Detail;
use super::owners::Owners;
use super::picture::Picture;
use crate::client::{News, NodeUse, QueueRound};
use crate::slurm::display::node::NodeState;

const NOTICE_TIME: Duration = Duration::from_secs(8);
/// As many as the controller takes.
const MAX_WORDS: usize = 16;
/// A word of the filter that begins so names a node exactly.
pub const ON_NODE: &str = "node:";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Queue,
    Nodes,
}

/// What takes the keys before the page does.
pub enum Prompt {
    Help,
    /// With the filter to go back to.
    Filter(String),
    /// With the job's description.
    Cancel(JobRef, String),
}

pub enum Connection {
    Opening,
    Live,
    Lost { cause: String, since: Instant },
}

/// The chosen row of a list, and the first that is drawn.
#[derive(Default)]
pub struct Cursor {
    pub row: usize,
    pub top: usize,
}

impl Cursor {
    /// Brings the chosen row into a window of so many, and gives the rows to draw.
    pub fn window(&mut self, rows: usize, height: usize) -> std::ops::Range<usize> {
        self.row = self.row.min(rows.saturating_sub(1));
        let lowest = (self.row + 1).saturating_sub(height).min(self.row);
        self.top = self.top.min(rows.saturating_sub(height)).clamp(lowest, self.row);
        self.top..rows.min(self.top + height)
    }
}

pub struct App {
    pub picture: Picture,
    pub owners: Owners,
    pub connection: Connection,
    pub page: Page,
    pub prompt: Option<Prompt>,
    pub detail: Option<Detail>,
    pub job_filter: String,
    pub node_filter: String,
    pub only_mine: bool,
    pub shows_map: bool,
    pub job_cursor: Cursor,
    pub node_cursor: Cursor,
    /// How far PageDown goes: the height of what was drawn last.
    pub page_rows: usize,
    pub has_colour: bool,
    notice: Option<(String, Instant)>,
}

impl App {
    pub fn new(job_filter: String, only_mine: bool, has_colour: bool) -> Self {
        Self {
            picture: Picture::default(),
            owners: Owners::default(),
            connection: Connection::Opening,
            page: Page::Queue,
            prompt: None,
            detail: None,
            job_filter,
            node_filter: String::new(),
            only_mine,
            shows_map: true,
            job_cursor: Cursor::default(),
            node_cursor: Cursor::default(),
            page_rows: 1,
            has_colour,
            notice: None,
        }
    }

    /// The controller does the filtering, since only the head of the queue is here.
    pub fn request(&self) -> v1::WatchQueueRequest {
        let (mut filter, mut search) = (JobFilter::default(), Vec::new());
        filter.users.extend(self.only_mine.then(|| Uid(nix::unistd::geteuid().as_raw())));
        for word in self.job_filter.split_whitespace().take(MAX_WORDS) {
            match word.strip_prefix(ON_NODE).and_then(|nodes| nodes.parse().ok()) {
                Some(nodes) => filter.nodes = nodes,
                None => search.push(word.into()),
            }
        }
        v1::WatchQueueRequest { filter: filter.to_wire(), search, limit: 0, with_nodes: true }
    }

    pub fn hear(&mut self, news: News<QueueRound>) {
        // The choice stays with its job, except at the top, from where new jobs would carry it off.
        let chosen = self.chosen_job().map(|view| view.job.id).filter(|_| self.job_cursor.row > 0);
        match news {
            News::Lost(cause) => {
                let since = match self.connection {
                    Connection::Lost { since, .. } => since,
                    _ => Instant::now(),
                };
                return self.connection = Connection::Lost { cause, since };
            }
            News::Snapshot(round) => {
                let before = std::mem::take(&mut self.picture).summary.controller_started;
                self.picture.apply(round);
                let was = std::mem::replace(&mut self.connection, Connection::Live);
                if before != 0 && before != self.picture.summary.controller_started {
                    self.say("The controller has restarted, and the view is live again.");
                } else if matches!(was, Connection::Lost { .. }) {
                    self.say("The controller answers, and the view is live.");
                }
            }
            News::Changes(round) => self.picture.apply(round),
        }
        self.owners.recount(&self.picture.nodes);
        let last = self.picture.job_count().saturating_sub(1);
        let row = chosen.and_then(|id| self.picture.row_of(id));
        self.job_cursor.row = row.unwrap_or(self.job_cursor.row.min(last));
    }

    pub fn say(&mut self, notice: impl Into<Text>) {
        self.notice = Some((notice.into().to_string(), Instant::now()));
    }

    pub fn hush(&mut self) {
        self.notice = None;
    }

    pub fn notice(&self) -> Option<&str> {
        self.notice.as_ref().filter(|(_, at)| at.elapsed() < NOTICE_TIME).map(|(text, _)| &**text)
    }

    pub fn chosen_job(&self) -> Option<&JobView> {
        self.picture.job_at(self.job_cursor.row)
    }

    pub fn detail_of(&mut self, job: &JobRef) -> Option<&mut Detail> {
        self.detail.as_mut().filter(|detail| detail.job == *job)
    }

    pub fn filter_mut(&mut self) -> &mut String {
        if self.page == Page::Queue { &mut self.job_filter } else { &mut self.node_filter }
    }

    /// Those that the nodes' filter picks.
    pub fn listed_nodes(&self) -> Vec<&NodeUse> {
        let filter = self.node_filter.to_lowercase();
        let has_words = |NodeUse { view, tenants }: &NodeUse| {
            let own = [view.record.name.clone(), NodeState::of(view).long().to_string()];
            let models = view.gpus.iter().filter_map(|model| model.kind.clone());
            let others = view.partitions.iter().chain(tenants.iter().map(|it| &it.user)).cloned();
            let text = Vec::from_iter(own.into_iter().chain(models).chain(others))
                .join(" ")
                .to_lowercase();
            filter.split_whitespace().all(|word| text.contains(word))
        };
        self.picture.nodes.iter().filter(|node| filter.is_empty() || has_words(node)).collect()
    }
}
