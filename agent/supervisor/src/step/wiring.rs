//! Making a task's three streams: pipes to the step's process, files, or a terminal.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::rc::Rc;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{OutputFlags, SetArg, tcgetattr, tcsetattr};
use nix::unistd::pipe2;

use super::input::Inputs;
use super::output::{Destination, LabelledFile, Outputs};
use crate::child::{cannot, streams};
use crate::stream::{TaskLaunch, WindowSize};

/// Why a step cannot be set up. It may quote a path, and so hold any byte.
pub type Problem = Vec<u8>;

/// The step's side of a task's terminal.
pub struct Terminal(File);

impl Terminal {
    /// The kernel tells the foreground programs.
    pub fn resize(&self, size: WindowSize) {
        // SAFETY: the request reads one `winsize`, which outlives the call.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::TIOCSWINSZ, &winsize(size)) };
    }
}

fn winsize(size: WindowSize) -> Winsize {
    let cells = |count: u32| count.try_into().unwrap_or(u16::MAX);
    Winsize { ws_row: cells(size.rows), ws_col: cells(size.columns), ws_xpixel: 0, ws_ypixel: 0 }
}

pub struct Wiring<'a> {
    inputs: &'a mut Inputs,
    outputs: &'a mut Outputs,
    append: bool,
    /// Each is opened once, so that no task empties what another has written.
    files: BTreeMap<Vec<u8>, Rc<File>>,
}

impl<'a> Wiring<'a> {
    pub fn new(inputs: &'a mut Inputs, outputs: &'a mut Outputs, append: bool) -> Self {
        Self { inputs, outputs, append, files: BTreeMap::new() }
    }

    /// The task's ends of its input, output and error.
    pub fn connect(
        &mut self,
        task: &TaskLaunch,
    ) -> Result<([Rc<File>; 3], Option<Terminal>), Problem> {
        if let Some(size) = task.terminal {
            let opened = self.terminal(task.rank, size);
            let (end, terminal) = opened.map_err(|error| cannot("open", b"a terminal", error))?;
            return Ok(([Rc::clone(&end), Rc::clone(&end), end], Some(terminal)));
        }
        let input = self.input(task)?;
        let output = self.output(task, &task.stdout, false)?;
        let error = match !task.stderr.is_empty() && task.stderr == task.stdout {
            true => Rc::clone(&output),
            false => self.output(task, &task.stderr, true)?,
        };
        Ok(([Rc::new(input), output, error], None))
    }

    fn terminal(&mut self, rank: u32, size: WindowSize) -> io::Result<(Rc<File>, Terminal)> {
        let pair = openpty(&winsize(size), None)?;
        let ours = without_blocking(pair.master)?;
        self.inputs.add(rank, ours.try_clone()?, true);
        self.outputs.add(rank, ours.try_clone()?, Destination::Srun { is_error: false });
        Ok((Rc::new(pair.slave.into()), Terminal(ours)))
    }

    fn input(&mut self, task: &TaskLaunch) -> Result<File, Problem> {
        if !task.stdin.is_empty() {
            let path = streams::as_path(&task.stdin);
            let opened = File::options().read(true).custom_flags(libc::O_NOCTTY).open(path);
            return opened.map_err(|error| cannot("open the input file", &task.stdin, error));
        }
        let (theirs, ours) = pipe2(OFlag::O_CLOEXEC).map_err(no_pipe)?;
        self.inputs.add(task.rank, without_blocking(ours).map_err(no_pipe)?, false);
        Ok(theirs.into())
    }

    fn output(
        &mut self,
        task: &TaskLaunch,
        path: &[u8],
        is_error: bool,
    ) -> Result<Rc<File>, Problem> {
        let destination = match (path, task.label.as_slice()) {
            ([], _) => Destination::Srun { is_error },
            (_, []) | (b"/dev/null", _) => return self.file(path, is_error),
            (_, label) => {
                Destination::File(LabelledFile::new(self.file(path, is_error)?, path, label))
            }
        };
        // The node's terminals can run out, which then costs only promptness.
        let wants_terminal = task.unbuffered && !is_error && path.is_empty();
        let terminal = wants_terminal.then(plain_terminal).and_then(Result::ok);
        let (ours, theirs) =
            terminal.map_or_else(|| pipe2(OFlag::O_CLOEXEC), Ok).map_err(no_pipe)?;
        self.outputs.add(task.rank, without_blocking(ours).map_err(no_pipe)?, destination);
        Ok(Rc::new(theirs.into()))
    }

    fn file(&mut self, path: &[u8], is_error: bool) -> Result<Rc<File>, Problem> {
        if let Some(file) = self.files.get(path) {
            return Ok(Rc::clone(file));
        }
        let action = if is_error { "open the error file" } else { "open the output file" };
        let opened = streams::open_output(streams::as_path(path), !self.append);
        let file = Rc::new(opened.map_err(|error| cannot(action, path, error))?);
        self.files.insert(path.into(), Rc::clone(&file));
        Ok(file)
    }
}

/// The reading and the writing end of a terminal that changes no byte.
fn plain_terminal() -> nix::Result<(OwnedFd, OwnedFd)> {
    let pair = openpty(None, None)?;
    let mut settings = tcgetattr(&pair.slave)?;
    settings.output_flags.remove(OutputFlags::OPOST);
    tcsetattr(&pair.slave, SetArg::TCSANOW, &settings)?;
    Ok((pair.master, pair.slave))
}

fn without_blocking(descriptor: OwnedFd) -> nix::Result<File> {
    fcntl(&descriptor, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(descriptor.into())
}

fn no_pipe(error: nix::Error) -> Problem {
    cannot("make", b"a pipe for a task", error)
}
