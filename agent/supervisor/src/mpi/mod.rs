//! The MPI server of one step on one node, which the step's process drives.
//!
//! A [`Service`] speaks one protocol with the tasks on this node. It trades [`Note`]s with the
//! [`Exchange`], which is the same for every protocol, and which reaches the other nodes through `srun`.

mod exchange;
mod layout;
mod note;
mod pieces;
mod pipe;
mod pmi;
mod pmix;
mod roster;
#[cfg(test)]
mod tests;

use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use nix::poll::PollFd;

use crate::stream::{FromStep, Mpi, PeerMessage, StepLaunch, TaskEnd};
use exchange::Exchange;
use layout::Layout;
use note::Note;

/// What a task needs to find its server. Drop it once the task has been forked.
#[derive(Default)]
pub struct TaskSetup {
    /// Each as `NAME=VALUE`, to be laid over the task's environment.
    pub variables: Vec<Vec<u8>>,
    pub socket: Option<OwnedFd>,
}

impl TaskSetup {
    /// A descriptor, above the standard three, that the task must inherit under this very number.
    /// It is not closed on `exec`.
    pub fn descriptor(&self) -> Option<RawFd> {
        self.socket.as_ref().map(AsRawFd::as_raw_fd)
    }
}

trait Service {
    fn prepare_task(&mut self, rank: u32) -> Result<TaskSetup, String>;
    fn helper(&self) -> Option<i32>;
    fn descriptors(&self) -> Vec<PollFd<'_>>;
    /// Reads and writes what it can without blocking, and tells what came of it.
    fn serve(&mut self) -> Vec<Note>;
    fn deliver(&mut self, note: Note);
}

struct Parts {
    service: Box<dyn Service>,
    exchange: Exchange,
}

/// Without MPI it does nothing, and costs nothing.
pub struct Server(Option<Parts>);

impl Server {
    /// Call it as the job's owner, before any task is started. It starts no thread.
    pub fn start(launch: &StepLaunch) -> Result<Self, String> {
        if launch.mpi == Mpi::None as i32 {
            return Ok(Self(None));
        }
        let layout = Layout::new(&launch.world)?;
        let service: Box<dyn Service> = match launch.mpi() {
            Mpi::Pmi2 => Box::new(pmi::Pmi::new(&layout)),
            Mpi::Pmix => Box::new(pmix::Pmix::start(&layout, &launch.environment)?),
            Mpi::None => return Err("this node's Skerry is too old for that kind of MPI".into()),
        };
        Ok(Self(Some(Parts { service, exchange: Exchange::new(layout) })))
    }

    /// Call it once for each task, just before forking it.
    pub fn prepare_task(&mut self, rank: u32) -> Result<TaskSetup, String> {
        self.0.as_mut().map_or(Ok(TaskSetup::default()), |it| it.service.prepare_task(rank))
    }

    /// A child that is no task. It must be spared signals, and goes when the server is dropped.
    pub fn helper(&self) -> Option<i32> {
        self.0.as_ref()?.service.helper()
    }

    pub fn descriptors(&self) -> Vec<PollFd<'_>> {
        self.0.as_ref().map(|it| it.service.descriptors()).unwrap_or_default()
    }

    /// Does what the descriptors are ready for, and never blocks.
    pub fn serve(&mut self) {
        self.tell_exchange(|_| {});
    }

    pub fn receive(&mut self, message: PeerMessage) {
        self.tell_exchange(|exchange| exchange.receive(&message));
    }

    pub fn task_ended(&mut self, end: TaskEnd) {
        self.tell_exchange(|exchange| exchange.task_ended(end));
    }

    /// The step is being stopped, so no death is worth an `Abort` any more.
    pub fn stopping(&mut self) {
        if let Some(Parts { exchange, .. }) = &mut self.0 {
            exchange.stopping();
        }
    }

    /// The next `Peer` or `Abort` for `srun`.
    pub fn next_message(&mut self) -> Option<FromStep> {
        self.0.as_mut()?.exchange.for_srun.pop_front()
    }

    /// The service is heard first, so that a task's last words count before its end does.
    fn tell_exchange(&mut self, event: impl FnOnce(&mut Exchange)) {
        let Some(Parts { service, exchange }) = &mut self.0 else { return };
        service.serve().into_iter().for_each(|note| exchange.hear(note));
        event(exchange);
        exchange.for_service.drain(..).for_each(|note| service.deliver(note));
    }
}
