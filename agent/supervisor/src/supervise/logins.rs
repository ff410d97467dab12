//! SSH logins that have joined the job. They are not the supervisor's children, and so are followed
//! by their ids.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use prost::Message;

use super::{Phase, Supervisor};
use crate::child::limits::bind;
use crate::protocol::{Census, Login, LoginAction, StepCensus};
use crate::tree::{self, Stat};

const MAX_LOGINS: usize = 1024;
/// What a socket takes without making its writer wait.
const MAX_CENSUS_BYTES: usize = 128 << 10;
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Logins(Vec<Member>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    pid: i32,
    /// Tells it from a later process with the same id.
    started: u64,
}

impl Member {
    fn living(pid: i32) -> Option<Self> {
        let stat = Stat::of(pid).filter(|stat| !stat.is_zombie)?;
        Some(Self { pid, started: stat.started })
    }

    fn is_alive(&self) -> bool {
        Self::living(self.pid) == Some(*self)
    }
}

impl Logins {
    /// Each that lives, and all below it.
    pub fn processes(&self) -> Vec<i32> {
        let mut found = std::collections::BTreeSet::new();
        for member in self.0.iter().filter(|member| member.is_alive()) {
            if found.insert(member.pid) {
                found.extend(tree::below(member.pid, &[]));
            }
        }
        found.into_iter().collect()
    }

    /// No signal tells of a login's end, which the job should not wait out its `KillWait` for.
    pub fn next_look(&self) -> Option<Instant> {
        (!self.0.is_empty()).then(|| Instant::now() + LOOK_INTERVAL)
    }

    /// Before a signal that may part children from their parents. Tells whether any process is left.
    pub fn follow(&mut self) -> bool {
        self.0 = self.processes().into_iter().filter_map(Member::living).collect();
        !self.0.is_empty()
    }
}

impl Supervisor {
    pub(super) fn answer_login(&mut self, login: Login, socket: OwnedFd) {
        // A login that joined a suspended job would stand still.
        let is_open = self.phase == Phase::Running && !self.timer.is_suspended();
        let answer = match login.action() {
            LoginAction::Check if is_open => Ok(()),
            LoginAction::Join if is_open => self.adopt(login.pid),
            LoginAction::Recognise if self.logins.processes().contains(&login.pid) => Ok(()),
            LoginAction::List => {
                let census = Some(self.census().encode_to_vec());
                let census = census.filter(|bytes| bytes.len() <= MAX_CENSUS_BYTES);
                File::from(socket).write_all(&census.unwrap_or_default()).ok();
                return;
            }
            _ => return,
        };
        let answer = answer.map_or_else(String::into_bytes, |()| Login::YES.into());
        File::from(socket).write_all(&answer).ok();
    }

    fn census(&self) -> Census {
        let step =
            |(number, keeper)| StepCensus { number, keeper, processes: tree::below(keeper, &[]) };
        Census {
            job: 0,
            steps: self.steps.numbered_processes().map(step).collect(),
            script: tree::descendants(&self.steps.processes()),
            logins: self.logins.processes(),
        }
    }

    fn adopt(&mut self, pid: i32) -> Result<(), String> {
        self.logins.0.retain(Member::is_alive);
        if self.logins.0.len() >= MAX_LOGINS {
            return Err(format!("it has {MAX_LOGINS} logins already"));
        }
        let member = Member::living(pid).ok_or("the login has ended")?;
        self.plan.cgroups.adopt(pid).map_err(|error| error.to_string())?;
        // Where cgroups keep it on the job's cores, this changes nothing.
        bind(pid, &self.plan.cpus).map_err(|error| format!("cannot bind it: {}", error.desc()))?;
        self.logins.0.push(member);
        Ok(())
    }
}
