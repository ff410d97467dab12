mod caller;
mod files;
pub mod job;
mod starting;
mod step_stopping;
mod step_streams;
mod step_tasks;
mod stopping;
