//! An array's waiting tasks, in the room that `SLURM_BITSTR_LEN` gives them.

use std::fmt::{self, Write};

use skerry_model::ArrayMember;

use super::job as show;
use crate::slurm::table::Variables;

const USUAL_BYTES: usize = 64;

/// Takes text until it is full, so that a list of millions is never spelled out.
struct Bounded(String, usize);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > self.1 { Err(fmt::Error) } else { Ok(()) }
    }
}

/// In bytes. Zero abridges nothing, and None is Slurm's default.
#[derive(Clone, Copy, Default)]
pub struct TaskListRoom(Option<usize>);

impl TaskListRoom {
    pub fn read(variable: Variables) -> Self {
        Self(variable("SLURM_BITSTR_LEN").and_then(|bytes| bytes.to_str()?.parse().ok()))
    }

    pub fn is_chosen(self) -> bool {
        self.0.is_some()
    }

    /// `1-20%2` or `1,4,9,...`.
    pub fn abridge(self, array: &ArrayMember) -> String {
        let room = match self.0.unwrap_or(USUAL_BYTES) {
            0 => usize::MAX,
            bytes => bytes.max(4),
        };
        let mut tasks = Bounded(String::new(), room);
        write!(tasks, "{}", show::task_list(&array.task_set())).ok();
        let mut text = tasks.0;
        if text.len() > room - 3 {
            text.truncate(room - 4);
            text.push_str("...");
        }
        text.extend(array.throttle.map(|most| format!("%{most}")));
        text
    }
}
