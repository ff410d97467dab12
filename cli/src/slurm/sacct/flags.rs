//! How a job came to start, in the words of Slurm's `Flags`.

use skerry_model::{Job, JobKind};

use crate::slurm::failure::{Failure, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    /// An `srun` or `salloc` was answered at once.
    OnSubmission,
    InTurn,
    Backfilled,
    /// The accounts have heard of the job, which here they always have.
    Received,
}

impl Flag {
    const ALL: [Self; 4] = [Self::OnSubmission, Self::InTurn, Self::Backfilled, Self::Received];

    pub fn of(job: &Job) -> impl Iterator<Item = Self> + use<> {
        let start = job.run.as_ref().map(|run| match job.spec.kind {
            _ if run.backfilled => Self::Backfilled,
            JobKind::Attended | JobKind::Detached
                if job.component.is_none() && run.started == job.submitted =>
            {
                Self::OnSubmission
            }
            _ => Self::InTurn,
        });
        start.into_iter().chain([Self::Received])
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::OnSubmission => "SchedSubmit",
            Self::InTurn => "SchedMain",
            Self::Backfilled => "SchedBackfill",
            Self::Received => "StartReceived",
        }
    }

    pub fn json_word(self) -> &'static str {
        match self {
            Self::OnSubmission => "STARTED_ON_SUBMIT",
            Self::InTurn => "STARTED_ON_SCHEDULE",
            Self::Backfilled => "STARTED_ON_BACKFILL",
            Self::Received => "START_RECEIVED",
        }
    }

    /// Slurm's `None` is a flag that no job has.
    pub fn parse(text: &str) -> Outcome<Option<Self>> {
        match Self::ALL.into_iter().find(|flag| flag.word().eq_ignore_ascii_case(text)) {
            None if !text.eq_ignore_ascii_case("None") => {
                Err(Failure::error(format!("str_2_job_flags: Invalid job flag {text}"))
                    .because(format!("the flags are {}", Self::ALL.map(Self::word).join(", "))))
            }
            flag => Ok(flag),
        }
    }
}
