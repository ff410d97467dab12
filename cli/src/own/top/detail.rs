//! The one job that is open. It has a subscription of its own, and so stays after it has ended.

use skerry_model::{JobRef, JobState, JobView};

use super::log::LogTail;
use crate::client::{CallError, JobRound, News};
use crate::own::logs::place::Stream;
use crate::own::why::exactly;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tab {
    Facts,
    Why,
    Log(Stream),
}

impl Tab {
    pub const ALL: [Self; 4] =
        [Self::Facts, Self::Why, Self::Log(Stream::Output), Self::Log(Stream::Errors)];
}

pub struct Detail {
    pub job: JobRef,
    pub view: JobView,
    pub tab: Tab,
    /// In lines from the top or, in a log, from the end.
    pub scroll: usize,
    pub why: Option<String>,
    pub log: Option<LogTail>,
    /// It was cancelled without a record, or is no longer to be seen.
    pub is_gone: bool,
    is_stale: bool,
}

impl Detail {
    pub fn open(view: JobView, tab: Tab) -> Self {
        let job = exactly(&view.job);
        Self { job, view, tab, scroll: 0, why: None, log: None, is_gone: false, is_stale: true }
    }

    pub fn turn_to(&mut self, tab: Tab) {
        (self.tab, self.scroll, self.is_stale) = (tab, 0, true);
    }

    pub fn may_change(&self) -> bool {
        !self.is_gone && !self.view.job.state.is_finished()
    }

    pub fn hear(&mut self, news: Result<News<JobRound>, CallError>) {
        let round = match news {
            Ok(News::Snapshot(round) | News::Changes(round)) => round,
            Ok(News::Lost(_)) => return,
            Err(_) => return self.is_gone = true,
        };
        let id = self.view.job.id;
        // A waiting task gets an id of its own as it starts.
        let is_heir =
            |view: &JobView| round.gone.contains(&id) && view.job.state != JobState::Pending;
        match round.jobs.iter().find(|view| view.job.id == id || is_heir(view)) {
            Some(view) => {
                self.is_stale |=
                    (view.job.state, view.reason) != (self.view.job.state, self.view.reason);
                self.view = view.clone();
            }
            None => self.is_gone |= round.gone.contains(&id),
        }
    }

    pub fn tick(&mut self) {
        self.is_stale |= matches!(self.tab, Tab::Log(_));
    }

    /// An answer costs the scheduler a pass, so it is asked for only when the state or reason changes.
    pub fn take_wish_for_why(&mut self) -> bool {
        self.tab == Tab::Why && std::mem::take(&mut self.is_stale)
    }

    pub fn take_wish_for_log(&mut self) -> Option<Stream> {
        let Tab::Log(stream) = self.tab else { return None };
        std::mem::take(&mut self.is_stale).then_some(stream)
    }
}
