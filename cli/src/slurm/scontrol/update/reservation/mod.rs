//! `scontrol create`, `update` and `delete` for reservations.

mod keys;
#[cfg(test)]
mod tests;
mod zone;

use std::ffi::OsString;

use skerry_model::ReservationUpdate;
use skerry_model::{Refusal, RefusalCode, Reservation, ReservationChange, ReservationFlag};

use super::setting::{self, Setting};
use super::{load_cluster, refused};
use crate::client::CallError;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::scontrol::keyword::{self, Keyword};
use crate::slurm::scontrol::session::Session;
pub use keys::KEYS;
use keys::{ABSENT_KEYS, Request};

const ENTITY: Keyword = Keyword("res|ervationName");

fn not_created(error: &CallError) -> Failure {
    Failure::of_call(error, |it| Line::Bare(format!("Error creating the reservation: {it}")))
}

/// Adds to a complaint about the words, which ends in a full stop, that nothing was done.
fn concluded(mut failure: Failure, outcome: &str) -> Failure {
    for line in &mut failure.lines {
        if let Line::Named(text) = line
            && text.ends_with('.')
        {
            text.push_str(&format!("  No reservation {outcome}."));
        }
    }
    failure
}

fn read(words: &[OsString], refused: fn(Refusal) -> Failure) -> Outcome<Request> {
    let (mut settings, mut skip) = (Vec::new(), false);
    for word in words {
        let typed = word.to_string_lossy();
        match Setting::parse(word) {
            Some(setting) if keyword::find(KEYS, &setting.key).is_some() => settings.push(setting),
            Some(setting) if keyword::find(ABSENT_KEYS, &setting.key).is_some() => {
                return Err(Failure::error(format!("{} is not supported.", setting.key))
                    .because("a reservation is of whole nodes, and nothing else"));
            }
            None if ENTITY.accepts(&typed) => {}
            None if Keyword("sk|ip").accepts(&typed) => skip = true,
            _ => {
                return Err(Failure::error(format!("Unknown parameter {typed}."))
                    .because("--help lists the keys"));
            }
        }
    }
    let mut request = setting::read(KEYS, &settings, refused, Failure::error)?;
    let update = &mut request.update;
    update.skip = skip;
    if update.added_flags.iter().any(|flag| ReservationFlag::REPETITIONS.contains(flag)) {
        update.zone = Some(zone::local_rule());
    }
    Ok(request)
}

fn parse_new(words: &[OsString]) -> Outcome<ReservationUpdate> {
    let request = read(words, |refusal| not_created(&CallError::Refused(refusal)))?;
    let new = request.applied_to(&Reservation::default());
    let has = |list: &Option<Vec<String>>| list.as_ref().is_some_and(|list| !list.is_empty());
    let length = new.end.zip(new.start).map(|(end, start)| end.since(start));
    let complaints = [
        (new.skip, "Skip is only for an update."),
        (new.start.is_none(), "A start time must be given."),
        (new.end.is_none() && new.duration.is_none(), "An end time or duration must be given."),
        (new.end.is_some() && new.end < new.start, "Start time cannot be after end time."),
        (
            length.zip(new.duration).is_some_and(|(length, duration)| length != duration),
            "StartTime + Duration does not equal EndTime.",
        ),
        (
            new.nodes.is_none() && new.node_count.is_none() && new.partition.is_none(),
            "CoreCnt, Nodes, NodeCnt, TRES or Watts must be specified.",
        ),
        (
            !has(&new.users) && !has(&new.groups) && !has(&new.accounts),
            "Either Users/Groups and/or Accounts must be specified.",
        ),
        (
            has(&new.users) && has(&new.groups),
            "Users and Groups are mutually exclusive.  You can have one or the other, but not both.",
        ),
    ];
    let complaint = complaints.into_iter().find(|(applies, _)| *applies);
    complaint.map_or(Ok(new), |(_, message)| Err(Failure::error(message)))
}

pub fn create(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let new = parse_new(words).map_err(|failure| concluded(failure, "created"))?;
    let name = session.client.change_reservation(&ReservationChange::Create(new));
    let name = name.map_err(|error| session.hushed(not_created(&error)))?;
    Ok(writeln!(session.out, "Reservation created: {name}")?)
}

pub fn update(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let request = read(words, refused).map_err(|failure| concluded(failure, "update"))?;
    let mut present = Reservation::default();
    if request.builds_on_the_present() {
        let name = &request.update.name;
        let found = load_cluster(session)?.reservations.into_iter().find(|it| it.name == *name);
        let unknown = format!("there is no reservation {name}");
        present = found.ok_or_else(|| refused(RefusalCode::InvalidReservation.because(unknown)))?;
    }
    let change = ReservationChange::Update(request.applied_to(&present));
    let changed = session.client.change_reservation(&change);
    changed.map_err(|error| session.failed("slurm_update", &error))?;
    Ok(writeln!(session.out, "Reservation updated.")?)
}
