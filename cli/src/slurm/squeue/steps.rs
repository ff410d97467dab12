//! `squeue --steps`.

use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use skerry_model::JobRef;

use super::row::{Context, JobRow};
use crate::slurm::display::step::LiveStep;
use crate::slurm::display::time::{short, timestamp};
use crate::slurm::display::{escaped, or};
use crate::slurm::json;
use crate::slurm::table::{Column, Fit, Host, columns};

pub struct StepRow {
    live: LiveStep,
    context: Rc<Context>,
}

impl Deref for StepRow {
    type Target = LiveStep;

    fn deref(&self) -> &LiveStep {
        &self.live
    }
}

impl StepRow {
    pub fn all_of(job: &JobRow) -> impl Iterator<Item = Self> {
        LiveStep::all_of(&job.view.job).map(|live| Self { live, context: job.context.clone() })
    }

    pub fn is_named(&self, wanted: &JobRef, step: &str) -> bool {
        let job = &self.job;
        let is_the_job = match (&wanted.tasks, job.task()) {
            (None, _) => [job.id, job.submitted_id()].contains(&wanted.record()),
            (Some(tasks), Some(task)) => wanted.id == job.submitted_id() && tasks.contains(task),
            (Some(_), None) => false,
        };
        is_the_job && self.has_suffix(step)
    }

    /// The script comes after the numbered steps.
    pub fn id_order(&self) -> impl Ord {
        let number = self.number();
        (self.job.submitted_id(), self.job.task(), number.is_none(), number)
    }

    fn used(&self) -> Duration {
        self.time_used(self.context.now)
    }

    pub fn json(&self) -> Value {
        json::step(self, &self.context.cluster, self.context.now)
    }
}

pub const STEP_COLUMNS: &[Column<StepRow>] = columns! { row: StepRow;
    'i' "StepId" "STEPID" => row.id(), by row.id_order();
    'j' "StepName" "NAME" => row.name();
    _ "StepState" "STATE" => row.state();
    _ "JobId" "JOB_ID" => row.job.id;
    _ "ArrayJobId" "ARRAY_JOB_ID" => row.job.array.as_ref().map_or(0, |array| array.array_id.0);
    _ "ArrayTaskId" "ARRAY_TASK_ID" => or(row.job.task(), "N/A");
    'u' "UserName" "USER" => escaped(&row.job.owner.user);
    'U' "UserId" "UID" => row.job.owner.uid, by row.job.owner.uid;
    'P' "Partition" "PARTITION" => row.partition();
    _ "Cluster" "CLUSTER" => row.context.cluster;
    'N' "Nodes" "NODELIST" [fit: Fit::Nodes] => row.nodes(), by Host(row.first_node());
    'S' "StartTime" "START_TIME" => timestamp(row.started()), by row.started();
    'M' "TimeUsed" "TIME" [fit: Fit::Duration] => short(row.used()), by row.used();
    'l' "TimeLimit" "TIME_LIMIT" [fit: Fit::Duration] =>
        or(row.time_limit().duration().map(short), "UNLIMITED"),
        by row.time_limit().duration().unwrap_or(Duration::MAX);
    'A' "NumTasks" "TASKS" => row.tasks(), by row.tasks();
    'b' "tres-per-node" "TRES_PER_JOB" => or(row.tres_per_node(), "(null)");
    _ "NumCPUs" "NUM_CPUS" => row.cpus(), by row.cpus();
    _ "tres-per-task" "TRES_PER_TASK" => or(row.tres_per_task(), "(null)");

    // As Slurm prints them for a step that does not use these.
    _ "Container" "CONTAINER" => "(null)";
    _ "ContainerId" "CONTAINERID" => "(null)";
    _ "CPUFreq" "CPU_FREQ" => if row.step.is_some() { "Unknown-Unknown:Unknown" } else { "0-0:0" };
    _ "cpus-per-tres" "CPUS_PER_TRES" => "(null)";
    _ "mem-per-tres" "MEM_PER_TRES" => "(null)";
    _ "Network" "NETWORK" => "(null)";
    _ "ResvPorts|ResvPort" "RESERVED_PORTS" => "(null)";
    _ "tres-bind" "TRES_BIND" => "(null)";
    _ "tres-freq" "TRES_FREQ" => "(null)";
    _ "tres-per-step|tres-per-job" "TRES_PER_STEP" => "(null)";
    _ "tres-per-socket" "TRES_PER_SOCKET" => "(null)";
};
