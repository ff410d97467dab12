//! What the writer needs from the process around it, and the fault simulation stands in for.

use std::sync::Arc;

use skerry_config::Settings;
use skerry_model::{ControllerHook, Job, MailEvent, Timestamp};
use skerry_scheduler::ArrayOutcome;
use tokio::sync::mpsc;

use super::Command;
use crate::hooks::JobHooks;
use crate::mail::Mailer;
use crate::view::Views;

pub trait Host: Send {
    fn now(&self) -> Timestamp;

    /// To be answered with [`Command::HookEnded`].
    fn start_hook(&self, job: Arc<Job>, hook: ControllerHook);

    fn post(
        &self,
        settings: &Arc<Settings>,
        job: Arc<Job>,
        event: MailEvent,
        array: Option<ArrayOutcome>,
    );
}

/// The wall clock, and real programs.
pub struct Daemon {
    mailer: Mailer,
    hooks: Arc<JobHooks>,
}

impl Daemon {
    /// It must be called inside a runtime.
    pub fn new(writer: mpsc::WeakSender<Command>, views: Views) -> Self {
        Self { mailer: Mailer::start(), hooks: JobHooks::new(writer, views) }
    }
}

impl Host for Daemon {
    fn now(&self) -> Timestamp {
        crate::now()
    }

    fn start_hook(&self, job: Arc<Job>, hook: ControllerHook) {
        self.hooks.start(job, hook);
    }

    fn post(
        &self,
        settings: &Arc<Settings>,
        job: Arc<Job>,
        event: MailEvent,
        array: Option<ArrayOutcome>,
    ) {
        self.mailer.post(settings, job, event, array);
    }
}
