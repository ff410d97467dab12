//! A stand-in for `srun`, and for the agent between it and a real supervisor.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::job::{Job, eventually};
use crate::protocol::{Report, Role, StepOutcome};
use crate::stream::{CallerChannel, Farewell, FromStep, StepLaunch, StepPlan, TaskEnd};
use crate::stream::{TaskLaunch, TaskPlacement, ToStep};

impl Job {
    /// A started job without a script.
    pub fn for_steps() -> Self {
        let mut job = Self::of("");
        job.plan.batch = None;
        job.start();
        job
    }

    pub fn agent(&self) -> &crate::Connection {
        self.connection.as_ref().unwrap()
    }

    /// Step 0, whose tasks find their rank in `$RANK`.
    pub fn step(&self, tasks: u32, script: &str) -> StepPlan {
        let launch = StepLaunch {
            environment: vec![b"PATH=/usr/bin:/bin".into()],
            work_dir: self.path_bytes(""),
            umask: 0o022,
            command: vec![b"sh".into(), b"-c".into(), script.into()],
            tasks: (0..tasks).map(|rank| TaskLaunch { rank, ..TaskLaunch::default() }).collect(),
            ..StepLaunch::default()
        };
        let placement = |rank| TaskPlacement {
            environment: vec![format!("RANK={rank}").into()],
            ..TaskPlacement::default()
        };
        StepPlan { launch, placements: (0..tasks).map(placement).collect(), ..StepPlan::default() }
    }

    pub fn launch(&self, plan: &StepPlan) -> Caller {
        Caller::on(self.agent().start_step(plan).unwrap())
    }

    pub fn step_outcome(&self) -> StepOutcome {
        match eventually(|| self.agent().report().ok()) {
            Some(Report::StepEnded(outcome)) => *outcome,
            _ => panic!("the job ended first"),
        }
    }
}

pub fn blocking(socket: UnixStream) -> UnixStream {
    socket.set_nonblocking(false).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket
}

/// All that a socket gives until it ends.
pub fn answer(socket: UnixStream) -> Vec<u8> {
    let mut answer = Vec::new();
    blocking(socket).read_to_end(&mut answer).ok();
    answer
}

pub struct Caller {
    socket: UnixStream,
    pub channel: CallerChannel,
    /// While it is unset, the caller is like one whose standard output is blocked.
    pub takes_output: bool,
    /// By rank, and whether it is standard error.
    pub output: BTreeMap<(u32, bool), Vec<u8>>,
    pub ends: BTreeMap<u32, TaskEnd>,
    pub notices: Vec<String>,
    pub farewell: Option<Farewell>,
}

impl Caller {
    pub fn on(socket: UnixStream) -> Self {
        Self {
            socket: blocking(socket),
            channel: CallerChannel::default(),
            takes_output: true,
            output: BTreeMap::new(),
            ends: BTreeMap::new(),
            notices: Vec::new(),
            farewell: None,
        }
    }

    /// Replaces both connections, as a restart of the agent does.
    pub fn resume(&mut self, job: &mut Job) {
        self.socket.shutdown(std::net::Shutdown::Both).unwrap();
        job.connection = None;
        job.connection = job.folder.connect().unwrap();
        self.socket = blocking(job.agent().attach(0, Role::Launcher).unwrap());
        self.channel.reconnect();
    }

    pub fn send(&mut self, message: ToStep) {
        self.channel.send(message).unwrap();
        self.flush();
    }

    fn flush(&mut self) {
        while let Some(bytes) = self.channel.take_outgoing() {
            self.socket.write_all(&bytes).ok();
        }
    }

    #[track_caller]
    pub fn until(&mut self, is_done: impl Fn(&Self) -> bool) {
        let mut buffer = vec![0; 1 << 16];
        loop {
            while let Some(message) = (self.channel.next_urgent())
                .or_else(|| self.takes_output.then(|| self.channel.next_bulk()).flatten())
            {
                self.note(message);
            }
            self.flush();
            if is_done(self) {
                return;
            }
            let length = self.socket.read(&mut buffer).unwrap();
            assert_ne!(length, 0, "the stream ended early");
            self.channel.feed(&buffer[..length]).unwrap();
        }
    }

    fn note(&mut self, message: FromStep) {
        assert!(self.farewell.is_none(), "the farewell must come last");
        match message {
            FromStep::Output(piece) => {
                self.output.entry((piece.rank, piece.is_error)).or_default().extend(piece.data);
            }
            FromStep::TaskEnded(end) => assert!(self.ends.insert(end.rank, end).is_none()),
            FromStep::Notice(line) => self.notices.push(String::from_utf8(line).unwrap()),
            FromStep::Ended(farewell) => self.farewell = Some(farewell),
            FromStep::Started(_) | FromStep::Peer(_) | FromStep::Abort(_) => {}
        }
    }

    /// Waits until the first task has printed `text`.
    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        self.until(|caller| caller.text(0, false).contains(text));
    }

    #[track_caller]
    pub fn finish(&mut self) -> Farewell {
        self.takes_output = true;
        self.until(|caller| caller.farewell.is_some());
        self.farewell.clone().unwrap()
    }

    pub fn text(&self, rank: u32, is_error: bool) -> String {
        let bytes = self.output.get(&(rank, is_error)).map_or(&[][..], Vec::as_slice);
        String::from_utf8_lossy(bytes).into()
    }
}
