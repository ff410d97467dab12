//! Lists in `--qos` and `--reservation`. A job has one of each, so the choice is made at submission.

use std::cmp::Reverse;

use skerry_model::{JobSpec, Refusal, RefusalCode, Timestamp};

use crate::{Scheduler, Submission};

/// Each pair of a QOS and a reservation costs a trial of the queue.
const MAX_PAIRS: usize = 16;

/// Less is better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Prospect {
    AtOnce,
    Later(Timestamp),
    /// Accepted, with a warning such as that a limit will keep it waiting.
    Doubtful(Timestamp),
}

fn names_in(list: &str) -> Vec<String> {
    let names = Vec::from_iter(list.split(',').filter(|name| !name.is_empty()).map(String::from));
    if names.is_empty() { vec![String::new()] } else { names }
}

/// Components that have the first one's list get its choice too.
fn narrowed(submission: &Submission, qos: &str, reservation: &str) -> Submission {
    let (lists, mut narrowed) = (&submission.spec, submission.clone());
    for spec in [&mut narrowed.spec].into_iter().chain(&mut narrowed.further_components) {
        if spec.qos == lists.qos {
            spec.qos = qos.into();
        }
        if spec.reservation == lists.reservation {
            spec.reservation = reservation.into();
        }
    }
    narrowed
}

impl Scheduler {
    /// Takes the pair under which the job would start first. Ties go to the QOS of higher priority,
    /// and then to the reservation that is named first.
    pub(super) fn choose_among_alternatives(
        &mut self,
        submission: Submission,
    ) -> Result<Submission, Refusal> {
        let JobSpec { qos, reservation, .. } = &submission.spec;
        if !qos.as_bytes().contains(&b',') && !reservation.contains(',') {
            return Ok(submission);
        }
        super::accept::check_form(&submission.spec)?;
        let (mut levels, reservations) = (names_in(&qos.to_string()), names_in(reservation));
        if levels.len().saturating_mul(reservations.len()) > MAX_PAIRS {
            let cause = format!("--qos and --reservation make more than {MAX_PAIRS} pairs");
            return Err(RefusalCode::InvalidArgument.because(cause));
        }
        let priority = |name: &str| self.accounts.qos(&name.to_lowercase()).map(|it| it.priority);
        levels.sort_by_key(|name| Reverse(priority(name)));

        self.settle_queue();
        let (mut accepted, mut refusals) = (Vec::new(), Vec::new());
        for qos in &levels {
            for reservation in &reservations {
                let candidate = narrowed(&submission, qos, reservation);
                match self.prospect_of(candidate.clone()) {
                    Ok(prospect) => accepted.push((prospect, candidate)),
                    Err(refusal) if is_bad_name(&refusal) => return Err(refusal),
                    Err(refusal) => refusals.push(refusal),
                }
            }
        }
        match accepted.into_iter().min_by(|one, other| one.0.cmp(&other.0)) {
            Some((_, best)) => Ok(best),
            None => refusals.into_iter().next().map_or(Ok(submission), Err),
        }
    }

    /// As if nothing held the job, and it waited for no other.
    fn prospect_of(&mut self, submission: Submission) -> Result<Prospect, Refusal> {
        let free = Submission { hold: false, dependencies: Default::default(), ..submission };
        let (jobs, warnings) = self.draft_all(free)?;
        if self.would_start_at_once(&jobs) {
            return Ok(Prospect::AtOnce);
        }
        // A reservation that has yet to begin gives no estimate.
        let begins = jobs.iter().filter_map(|job| self.reservation_begins(job)).max();
        let estimate = begins.or_else(|| Some(self.estimate_for(jobs).ok()?.start));
        let start = estimate.unwrap_or(Timestamp::NEVER);
        Ok(if warnings.is_empty() { Prospect::Later(start) } else { Prospect::Doubtful(start) })
    }
}

/// As in Slurm, one name that the user cannot use spoils the list.
fn is_bad_name(refusal: &Refusal) -> bool {
    use RefusalCode::{InvalidQos, InvalidReservation, ReservationDenied};
    matches!(refusal.code, InvalidQos | InvalidReservation | ReservationDenied)
}
