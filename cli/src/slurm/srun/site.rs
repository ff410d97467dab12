//! What slurm.conf says to srun.

use std::time::Duration;

use skerry_model::{OpenMode, Text, parse_number};
use skerry_supervisor::stream::Mpi;

use super::launch::Granted;
use crate::client::Link;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::job_options::MPI_TYPES;

const USUAL_KILL_WAIT: Duration = Duration::from_secs(30);

pub struct Site {
    pub mpi: Mpi,
    pub kill_wait: Duration,
    /// `SrunProlog` and `SrunEpilog`.
    pub prolog: Option<Text>,
    pub epilog: Option<Text>,
    kills_on_bad_exit: bool,
    wait_time: Duration,
    appends: bool,
}

impl Site {
    pub async fn ask(link: &Link) -> Outcome<Self> {
        let unread = |text: &str| Line::error(format!("Unable to read the configuration: {text}"));
        let listing = link.settings().await.map_err(|error| Failure::of_call(&error, unread))?;
        let value = |key: &str| {
            listing.settings.iter().find(|it| it.key == key).map_or("", |it| it.value.as_str())
        };
        let mpi = MPI_TYPES.iter().find(|(name, _)| value("MpiDefault") == *name);
        let seconds =
            |key| parse_number(value(key).trim_end_matches(" sec")).ok().map(Duration::from_secs);
        let program = |key| Some(value(key)).filter(|path| path.starts_with('/')).map(Text::from);
        Ok(Self {
            mpi: mpi.map_or(Mpi::None, |(_, mpi)| *mpi),
            kill_wait: seconds("KillWait").unwrap_or(USUAL_KILL_WAIT),
            prolog: program("SrunProlog"),
            epilog: program("SrunEpilog"),
            kills_on_bad_exit: value("KillOnBadExit") == "1",
            wait_time: seconds("WaitTime").unwrap_or_default(),
            appends: value("JobFileAppend") == "1",
        })
    }

    /// Fills in what the options left open.
    pub fn complete(&self, steps: &mut [Granted]) {
        // The parts of a heterogeneous step may share a file on a node.
        let open_mode = (self.appends || steps.len() > 1).then_some(OpenMode::Append);
        for Granted { part, .. } in steps {
            part.step.kill_on_bad_exit.get_or_insert(self.kills_on_bad_exit);
            part.step.stragglers = part.step.stragglers.or(Some(self.wait_time));
            part.spec.process.open_mode = part.spec.process.open_mode.or(open_mode);
        }
    }
}
