//! The tasks that wait on an attempt's processes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use skerry_model::AttemptId;
use skerry_supervisor::protocol::{Cause, Command, Outcome, Report, StepOutcome, Stuck, Survivors};
use skerry_supervisor::{Connection, Folder};
use tokio::io::Interest;
use tokio::sync::mpsc;

use super::Tenant;
use crate::ledger::{Progress, SUPERVISOR_DIED};
use crate::plan;

/// How a watching task ends.
pub enum Event {
    SupervisorGone(AttemptId, Option<Outcome>),
    Swept(AttemptId),
}

/// What a supervisor tells before its last word.
pub enum News {
    StepEnded(Box<StepOutcome>),
    Progress(Progress),
    Stuck(Stuck),
}

/// Follows one supervisor, and passes it its commands in order.
pub struct Watcher {
    pub attempt: AttemptId,
    pub tenant: Arc<Tenant>,
    pub folder: Folder,
    pub news: mpsc::Sender<(AttemptId, News)>,
}

impl Watcher {
    pub async fn run(self, commands: mpsc::Receiver<Command>) -> Event {
        let told = tokio::select! {
            told = self.listen() => told,
            never = self.tell(commands) => match never {},
        };
        Event::SupervisorGone(self.attempt, told.or_else(|| self.folder.outcome()))
    }

    async fn listen(&self) -> Option<Outcome> {
        loop {
            let report = self.tenant.supervisor.async_io(Interest::READABLE, Connection::report);
            let news = match report.await.ok()?? {
                Report::StepEnded(step) => News::StepEnded(step),
                Report::Prepared(_) => News::Progress(Progress::Prepared),
                Report::Closing(outcome) => {
                    News::Progress(Progress::Closing(plan::end_of(outcome)))
                }
                Report::Stuck(stuck) => News::Stuck(stuck),
                Report::Ended(outcome) => return Some(outcome),
            };
            self.news.send((self.attempt, news)).await.ok()?;
        }
    }

    async fn tell(&self, mut commands: mpsc::Receiver<Command>) -> Infallible {
        while let Some(command) = commands.recv().await {
            let send = |supervisor: &Connection| supervisor.command(command);
            // A failure means that it has ended, which listening shows too.
            self.tenant.supervisor.async_io(Interest::WRITABLE, send).await.ok();
        }
        std::future::pending().await
    }
}

/// Nothing tells when strangers' children die, so this looks again, ever less often. It tells once
/// of those that outlast its `patience`.
pub async fn sweep(
    attempt: AttemptId,
    folder: Folder,
    mut patience: Option<Duration>,
    news: mpsc::Sender<(AttemptId, News)>,
) -> Event {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(5));
    loop {
        let folder = folder.clone();
        // Reading another process's environment can hang along with that process.
        let left = tokio::task::spawn_blocking(move || folder.kill_leftovers()).await;
        let Some(left) = left.ok().flatten() else {
            return Event::Swept(attempt);
        };
        if patience.take_if(|patience| began.elapsed() >= *patience).is_some() {
            let outcome = Outcome::new(Cause::NodeFault, SUPERVISOR_DIED);
            let stuck = Stuck { outcome, survivors: Survivors::among(&left) };
            news.send((attempt, News::Stuck(stuck))).await.ok();
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(5));
    }
}
