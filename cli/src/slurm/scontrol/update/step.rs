//! `scontrol update StepId=…`.

use std::ffi::OsString;

use skerry_model::{JobAction, JobFilter, JobRef, RefusalCode, StepLimit, StepNumber};
use skerry_model::{TimeChange, parse_number};

use super::setting::Reader::{Plain, Signed};
use super::setting::{self, Keys, Problem, Setting, aborted, refuse, set};
use super::{job, joined_settings, refused};
use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::scontrol::job_verbs;
use crate::slurm::scontrol::session::Session;

#[derive(Default)]
pub struct Request {
    job: Option<JobRef>,
    step: Option<StepNumber>,
    change: Option<TimeChange>,
}

pub const KEYS: Keys<Request> = &[
    ("Step|Id", Plain(id)),
    ("Ti|meLimit", Signed(|r, s| set(&mut r.change, job::time_change(s)?))),
];

fn id(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let (invalid, (job, step)) =
        (refuse(RefusalCode::InvalidJobId), setting.value.split_once('.').unzip());
    request.step = step.map(parse_number).transpose().map_err(&invalid)?.map(StepNumber);
    set(&mut request.job, job.unwrap_or(&setting.value).parse().map_err(invalid)?)
}

pub fn update(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let request = setting::read(KEYS, &joined_settings(words)?, refused, aborted)?;
    let Request { job: Some(job), step, change: Some(change) } = request else {
        return Err(Failure::bare("No changes specified"));
    };
    let filter = JobFilter { jobs: vec![job], ..JobFilter::default() };
    let changed =
        job_verbs::control(session, &filter, &JobAction::LimitSteps(StepLimit { step, change }));
    changed.map_err(|error| session.failed("slurm_update", &error))
}
