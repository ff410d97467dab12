//! The process from which supervisors are forked, which costs a job far less than a start of the
//! whole program would. It has one thread, holds nothing of any job, and ends with its agent.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::{Pid, dup2_stdin, dup2_stdout};
use prost::Message;

use crate::connection::{Connection, Listener, Packet, file_of};
use crate::protocol::Plan;
use crate::{Folder, PROGRAM_NAME, child, supervise, wait};

/// It comes with the supervisor's listening socket, and with a file that holds its plan.
#[derive(Message)]
struct Order {
    #[prost(bytes = "vec", tag = "1")]
    folder: Vec<u8>,
}

/// The agent's end.
#[derive(Default)]
pub struct Nursery(Option<(Connection, Pid)>);

impl Nursery {
    /// Gives a connection that already leads to the new supervisor. `spawn` is to start the nursery's
    /// own process whenever it needs one, to give its id, and to see that it is reaped.
    pub fn start_supervisor(
        &mut self,
        folder: &Folder,
        plan: &Plan,
        spawn: impl FnOnce(Command) -> io::Result<u32>,
    ) -> io::Result<Connection> {
        let (listener, plan) = (Listener::bind(folder.path())?, file_of(plan)?);
        let connection = folder.connect()?.ok_or(io::ErrorKind::ConnectionRefused)?;
        let order = Order { folder: folder.path().as_os_str().as_bytes().into() };
        let send = |to: &Connection| to.send(&order, &[listener.0.as_raw_fd(), plan.as_raw_fd()]);
        match &self.0 {
            // It holds its end, so the id is still its own. Left stopped, it would start no job.
            Some((nursery, pid)) if send(nursery).is_ok() => _ = kill(*pid, Signal::SIGCONT),
            // One that is only behind still works off its orders.
            _ => {
                let (ours, theirs) = Connection::pair()?;
                // This is the agent's own version even after an upgrade has replaced the file.
                let mut command = Command::new("/proc/self/exe");
                command.arg0(PROGRAM_NAME).stdin(OwnedFd::from(theirs));
                command.stdout(Stdio::null()).stderr(Stdio::null());
                let pid = Pid::from_raw(spawn(command)?.cast_signed());
                send(&self.0.insert((ours, pid)).0)?;
            }
        }
        Ok(connection)
    }
}

/// Takes its orders from standard input, until that ends.
pub(crate) fn run() -> io::Result<()> {
    let agent = Connection::from(io::stdin().as_fd().try_clone_to_owned()?);
    nix::sys::prctl::set_name(c"skerry-nursery")?;
    // SAFETY: no handler is involved. The kernel then reaps the supervisors, which undo this.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigIgn) }?;
    loop {
        match agent.receive() {
            Ok(Some(packet)) => fork_supervisor(packet),
            Ok(None) => return Ok(()),
            Err(_) => _ = wait::wait(vec![PollFd::new(agent.as_fd(), PollFlags::POLLIN)], None),
        }
    }
}

/// If none starts, the agent finds its socket closed.
fn fork_supervisor(Packet { bytes, descriptors }: Packet) {
    let Ok(Order { folder }) = Order::decode(&*bytes) else { return };
    let folder = Folder::at(OsString::from_vec(folder).into());
    let [listener, plan] = &descriptors[..] else { return };
    let forked = child::spawn(&[listener.as_raw_fd(), plan.as_raw_fd()], || {
        if dup2_stdin(listener).and(dup2_stdout(plan)).is_ok() {
            child::close_descriptors(&[]);
            child::exit(supervise::run(&folder).is_err().into());
        }
    });
    if let Err(error) = forked {
        folder.write_outcome(&supervise::setup_failed(&folder, &error)).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Cause;
    use crate::tests::job::{Job, eventually};

    #[test]
    fn a_stopped_nursery_is_woken_and_a_dead_one_replaced_and_supervisors_outlive_both() {
        let (mut nursery, mut processes) = (Nursery::default(), Vec::new());
        let mut jobs = [(); 3].map(|()| Job::of("until [ -e go ]; do sleep 0.01; done; exit 3"));
        for (number, job) in jobs.iter_mut().enumerate() {
            job.start_from(&mut nursery, &mut processes);
            match number {
                0 => kill(Pid::from_raw(processes[0].id() as i32), Signal::SIGSTOP).unwrap(),
                1 => processes[0].kill().and_then(|()| processes[0].wait()).map(drop).unwrap(),
                _ => {}
            }
        }
        drop(nursery);
        assert_eq!(processes.len(), 2);
        assert!(eventually(|| processes[1].try_wait().unwrap()).success());
        for job in &mut jobs {
            std::fs::write(job.path("go"), "").unwrap();
            let outcome = job.wait();
            assert_eq!((outcome.cause(), outcome.code), (Cause::Exited, 3));
        }
    }
}
