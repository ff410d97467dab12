//! The process that owns one attempt of a job on one node: it starts the script and the steps as
//! their owner, enforces the time limits, leaves no process behind and records the results. It
//! outlives the agent.
//!
//! The agent's side is [`Nursery`], [`Folder`] and [`Connection`]. Everything else runs in the supervisor, which
//! has one thread, so that its children may do anything between `fork` and `exec`.

pub mod cgroup;
mod child;
mod connection;
mod folder;
mod line;
pub mod mpi;
mod note;
mod nursery;
pub mod program;
pub mod protocol;
mod step;
pub mod stream;
mod supervise;
mod tally;
#[cfg(test)]
mod tests;
mod timer;
mod tree;
mod usage;
mod wait;

pub use child::limits::RESOURCE_LIMITS;
pub use connection::Connection;
pub use folder::Folder;
pub use note::Note;
pub use nursery::Nursery;

/// The name under which the agent starts its own binary to make a nursery of it.
const PROGRAM_NAME: &str = "skerry-supervisor";

/// Becomes a nursery of supervisors or the writer of a [`Note`], never to return, if this process was started
/// as one. Call it before anything starts a thread.
pub fn take_over_if_asked() {
    let name = std::env::args_os().next().unwrap_or_default();
    if name == note::PROGRAM_NAME {
        std::process::exit(note::write().is_err().into());
    }
    if name == PROGRAM_NAME {
        std::process::exit(nursery::run().is_err().into());
    }
}
