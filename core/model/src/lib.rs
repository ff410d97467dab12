//! The vocabulary that every other crate speaks: ids, job requests, states, hostlists, times and
//! sizes, with Slurm's spelling of each.

mod accounts;
mod array;
mod binding;
mod constraint;
mod control;
mod dependency;
mod file_pattern;
mod gpu;
mod gpu_use;
mod gres;
mod health;
mod history;
mod hooks;
mod hostlist;
mod id;
mod index_set;
mod job;
mod launch;
mod likeness;
mod limit_reason;
pub mod limits;
mod node;
mod parse;
mod partition;
mod pci;
mod preemption;
pub mod prose;
mod prospect;
mod refusal;
mod reservation;
mod resource;
mod resources;
mod run;
mod size;
mod spec;
mod state;
mod step;
mod suggestion;
mod task_usage;
mod text;
mod time;
mod tres;
mod unkillable;
mod usage;
pub mod variables;
mod weights;
mod withheld;

pub use accounts::*;
pub use array::{ArrayMember, ArrayRequest, ArrayShape, ArrayTasks, TaskSet};
pub use binding::{CpuBind, CpuRule, GpuBind, GpuRule, MemoryBind, MemoryRule, PerTask};
pub use constraint::{Constraint, FeatureExpr};
pub use control::{CpuRange, GpuDefaults, PartitionAction, RebootWhen, StepLimit};
pub use control::{JobAction, JobFilter, JobUpdate, NodeAction, NodeUpdate};
pub use control::{PartitionUpdate, SignalTarget, TimeChange};
pub use dependency::{Dependencies, Dependency, DependencyKind};
pub use file_pattern::PatternValues;
pub use gpu::{GpuSet, Link, Quality};
pub use gpu_use::{GpuUse, GpuUseReport};
pub use gres::{Count, GPU, GresRequest};
pub use health::{Check, Finding, HealthEvent, HealthReport, Part, Verdict};
pub use history::{HistoryQuery, RunRecord};
pub use hooks::{ControllerHook, EpilogReport, HOOK_PATH, RunHooks};
pub use hostlist::{Hostlist, natural_order};
pub use id::{AttemptId, Caller, ContentHash, Gid, JobId, JobRef, Owner, Uid};
pub use index_set::{CoreSet, IndexSet};
pub use job::{Component, Estimate, Hold, Job, JobView};
pub use launch::{AttemptClock, AttemptEnd, EndCause, Launch, Order, StopCause};
pub use likeness::Likeness;
pub use limit_reason::{Limit, LimitReason};
pub use node::Reboot;
pub use node::{
    ClusterView, Contact, LicenseView, NodeLoad, NodeRecord, NodeView, Outage, Unconfined,
};
pub use parse::{ParseError, parse_number};
pub use partition::{AccessList, Partition, PartitionState};
pub use pci::PciAddress;
pub use preemption::{Preemption, Promise};
pub use prospect::{Advice, Obstacle, Prospect};
pub use refusal::{JobRefusal, Refusal, RefusalCode};
pub use reservation::{
    Reservation, ReservationChange, ReservationFlag, ReservationUpdate, lets_in,
};
pub use resource::Resource;
pub use resources::{GpuModels, GpuTopology, MemoryRequest, NodeRange, Resources, Sharing};
pub use resources::{SwitchLimit, Totals};
pub use run::{Ending, ExitStatus, GpuGrant, NodeShare, Notice, Run};
pub use size::Megabytes;
pub use spec::Waivers;
pub use spec::{
    JobKind, JobSpec, MailEvent, OpenMode, Process, ResourceLimit, Signal, WarningSignal,
};
pub use state::{JobState, Reason};
pub use step::{Distribution, ResourceUsage, Step, StepEnd, StepId, StepNumber, StepOrder};
pub use step::{StepRef, StepRequest, StepShare, StepStop};
pub use suggestion::{did_you_mean, with_suggestion};
pub use task_usage::{Spread, TaskHome, TaskUsage};
pub use text::Text;
pub use time::{TimeLimit, Timestamp, parse_duration};
pub use tres::Tres;
pub use unkillable::{Remnant, StuckAttempt};
pub use usage::{Consumption, FairShare, Payer, PriorityParts, PriorityView, ResourceFigure};
pub use usage::{QosUsage, ShareView, Tally};
pub use weights::{Billing, TresWeights};
pub use withheld::{
    Happening, HealthEntry, HealthUpdate, NodeHealth, PartFailure, Until, Withheld,
};
