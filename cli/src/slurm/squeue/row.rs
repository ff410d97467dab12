//! One line of squeue, and those of its values that take some working out.

use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use skerry_model::{Accounts, Hostlist, Job, JobState, JobView, Megabytes, NodeShare};
use skerry_model::{JobKind, Resources, Text, Timestamp};

use crate::slurm::display::task_list::TaskListRoom;
use crate::slurm::display::{job as show, list, or, time, tres};

/// Unless `SLURM_BITSTR_LEN` is set, Slurm cuts a whole id at so many characters.
const USUAL_ID_CHARACTERS: usize = 31;

/// What is the same for every row.
#[derive(Default)]
pub struct Context {
    pub now: Timestamp,
    /// Empty unless it is going to be shown.
    pub cluster: String,
    pub keep_megabytes: bool,
    pub expand_patterns: bool,
    pub task_list_room: TaskListRoom,
    /// None unless associations are going to be shown.
    pub accounts: Option<Accounts>,
}

#[derive(Clone)]
pub struct JobRow {
    pub view: JobView,
    /// Set when the row stands for one of the record's waiting tasks.
    pub task: Option<u32>,
    /// Set when the row stands for one of the job's partitions.
    pub partition: Option<usize>,
    pub context: Rc<Context>,
}

impl Deref for JobRow {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.view.job
    }
}

impl JobRow {
    pub fn new(view: JobView, context: &Rc<Context>) -> Self {
        Self { view, task: None, partition: None, context: context.clone() }
    }

    pub fn resources(&self) -> &Resources {
        &self.spec.resources
    }

    pub fn task(&self) -> Option<u32> {
        self.task.or(self.view.job.task())
    }

    /// The one that the job would be charged to today.
    pub fn association_id(&self) -> Option<u32> {
        Some(show::association(self, self.context.accounts.as_ref()?)?.id.0)
    }

    pub fn tasks(&self) -> impl Display {
        fmt::from_fn(|f| match (self.task(), &self.array) {
            (Some(task), _) => task.fmt(f),
            (None, Some(array)) => f.write_str(&self.context.task_list_room.abridge(array)),
            (None, None) => f.write_str("N/A"),
        })
    }

    pub fn full_id(&self) -> impl Display {
        fmt::from_fn(|f| match (self.task(), &self.array) {
            (_, None) => show::id(self).fmt(f),
            (Some(task), Some(array)) => write!(f, "{}_{task}", array.array_id),
            (None, Some(array)) => {
                let id = format!("{}_[{}]", array.array_id, self.tasks());
                let is_chosen = self.context.task_list_room.is_chosen();
                let most = if is_chosen { id.len() } else { USUAL_ID_CHARACTERS };
                f.write_str(id.get(..most).unwrap_or(&id))
            }
        })
    }

    /// An array's waiting tasks come after those that have started.
    pub fn id_order(&self) -> impl Ord + use<> {
        (self.submitted_id(), self.task().unwrap_or(u32::MAX))
    }

    pub fn partitions(&self) -> &[String] {
        let all = self.view.job.partitions();
        self.partition.and_then(|position| all.get(position..=position)).unwrap_or(all)
    }

    pub fn partition_list(&self) -> impl Display {
        or(list(self.partitions()), "")
    }

    /// A completing job shows only the nodes that it is still on.
    fn shares(&self) -> impl Iterator<Item = &NodeShare> {
        let shares = self.run.iter().flat_map(|run| &run.shares);
        shares.filter(|share| self.state != JobState::Completing || !share.released)
    }

    pub fn first_node(&self) -> Option<&str> {
        self.shares().next().map(|share| share.node.as_str())
    }

    pub fn node_count(&self) -> usize {
        if self.run.is_some() { self.shares().count() } else { self.view.requested.nodes as usize }
    }

    pub fn nodes(&self) -> impl Display {
        fmt::from_fn(|f| match self.shares().nth(1) {
            None => f.write_str(self.first_node().unwrap_or_default()),
            Some(_) => Hostlist::from_iter(self.shares().map(|share| &share.node)).fmt(f),
        })
    }

    pub fn nodes_or_reason(&self) -> impl Display {
        fmt::from_fn(|f| match self.state {
            JobState::Pending
            | JobState::Failed
            | JobState::Timeout
            | JobState::Deadline
            | JobState::OutOfMemory => {
                write!(f, "({})", show::reason(&self.view))
            }
            _ => self.nodes().fmt(f),
        })
    }

    pub fn start(&self) -> Option<Timestamp> {
        show::start_time(&self.view, self.context.now)
    }

    /// Jobs with no start go last, oldest first.
    pub fn start_order(&self) -> impl Ord + use<> {
        self.start().map_or((i64::MAX, Some(self.id)), |start| (start.seconds(), None))
    }

    pub fn end(&self) -> Option<Timestamp> {
        show::end_time(&self.view, self.context.now)
    }

    pub fn end_text(&self) -> impl Display {
        time::timestamp_or(self.end(), if self.state.is_active() { "NONE" } else { "N/A" })
    }

    pub fn time_used(&self) -> Duration {
        show::run_time(self, self.context.now)
    }

    /// None if there is no limit.
    pub fn time_left(&self) -> Option<Duration> {
        Some(self.view.time_limit.duration()?.saturating_sub(self.time_used()))
    }

    pub fn seconds_pending(&self) -> i64 {
        let until = self.start().unwrap_or(Timestamp::NEVER).min(self.context.now);
        (until.seconds() - self.submitted.seconds()).max(0)
    }

    pub fn memory(&self) -> Megabytes {
        show::memory_amount(show::memory(&self.view))
    }

    pub fn size(&self, amount: Megabytes) -> impl Display {
        tres::memory(amount, !self.context.keep_megabytes)
    }

    /// The least sockets, cores and threads, each None if the job does not care.
    pub fn geometry(&self) -> [Option<u32>; 3] {
        let resources = self.resources();
        [resources.sockets_per_node, resources.cores_per_socket, resources.threads_per_core]
    }

    /// Standard input, output and error, with their patterns unless those are to be expanded.
    pub fn streams(&self) -> [Text; 3] {
        if self.context.expand_patterns || self.spec.kind != JobKind::Batch {
            let [input, output, error] = show::streams(self).unwrap_or_default();
            let is_given = !self.spec.process.stderr.is_empty();
            return [input, output, if is_given { error } else { Text::default() }];
        }
        let process = &self.spec.process;
        let output = if self.array.is_some() { "slurm-%A_%a.out" } else { "slurm-%j.out" };
        [(&process.stdin, "/dev/null"), (&process.stdout, output), (&process.stderr, "")].map(
            |(pattern, default)| match (pattern.is_empty(), default) {
                (true, "") => Text::default(),
                (true, default) => process.resolve(&default.into()),
                (false, _) => process.resolve(pattern),
            },
        )
    }

    /// Slurm's order for jobs that tie: the latest start first, and then those that have none,
    /// newest first.
    pub fn tie(a: &Self, b: &Self) -> Ordering {
        let start = |row: &Self| row.start().map(Timestamp::seconds);
        match (start(a), start(b)) {
            (None, None) => b.id.cmp(&a.id),
            (first, second) => second.cmp(&first).then_with(|| a.id_order().cmp(&b.id_order())),
        }
    }
}
