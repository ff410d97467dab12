//! Jobs from submission to history.

mod accept;
mod actions;
mod alternatives;
mod array;
mod components;
mod control;
pub mod deadline;
mod defaults;
mod dependency;
mod ending;
mod faults;
mod fields;
mod finished;
mod gpu_use;
pub(crate) mod hooks;
mod lookup;
mod mail;
mod notify;
mod script_node;
mod scriptless;
mod shrink;
mod standing;
mod start;
mod submit;
pub mod switch_wait;
mod table;
mod top;
mod trial;
pub(crate) mod update;

pub use accept::{check_counts, check_length, check_list_lengths, limit_refusal};
pub use faults::may_requeue;
pub use finished::Finished;
pub use lookup::check_owner;
pub use standing::{exceeded_limits, objection};
pub use table::{Entries, Entry, JobTable, Standing, Tasks, is_live, members, set_member};
