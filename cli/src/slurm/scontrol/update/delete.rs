//! `scontrol delete`, of nodes, a partition or a reservation.

use std::ffi::OsString;

use skerry_model::{PartitionAction, PartitionUpdate, RefusalCode, ReservationChange};

use super::setting::Setting;
use crate::client::CallError;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::scontrol::keyword;
use crate::slurm::scontrol::session::Session;

type Delete = fn(&mut Session, String) -> Result<(), CallError>;

/// Each with its word in Slurm's messages.
const KINDS: &[(&str, (&str, Delete))] = &[
    ("Nod|eName", ("node", nodes)),
    ("Par|titionName", ("partition", partition)),
    ("Res|ervationName", ("reservation", reservation)),
];

fn nodes(session: &mut Session, names: String) -> Result<(), CallError> {
    let invalid = |problem| CallError::Refused(RefusalCode::InvalidNodeName.because(problem));
    let nodes = super::spelled_out(session, names.parse().map_err(invalid)?)?;
    session.client.delete_nodes(&nodes)
}

fn partition(session: &mut Session, name: String) -> Result<(), CallError> {
    let action = PartitionAction::Delete;
    session.client.update_partition(&PartitionUpdate { name, action, ..Default::default() })
}

fn reservation(session: &mut Session, name: String) -> Result<(), CallError> {
    session.client.change_reservation(&ReservationChange::Delete(name)).map(drop)
}

/// Takes `NodeName=NODES` or `node NODES`, and likewise the others.
pub fn run(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let [first, rest @ ..] = words else {
        return Err(Failure::bare("too few arguments for delete keyword"));
    };
    let typed = first.to_string_lossy();
    let (key, name) = match (Setting::parse(first), rest) {
        (Some(setting), []) => (setting.key, setting.value),
        (None, [name]) => (typed.to_string(), name.to_string_lossy().into()),
        _ => {
            let forms = "'delete Partition=p' or 'delete Reservation=r' or 'delete NodeName=n'";
            return Err(Failure::error(format!("Proper format is {forms}")));
        }
    };
    let unknown = || Failure::bare(format!("Invalid deletion entity: {typed}"));
    let (_, (kind, delete)) = keyword::find(KINDS, &key).ok_or_else(unknown)?;
    let line = |message: &str| Line::Bare(format!("delete_{kind} {typed}: {message}"));
    delete(session, name).map_err(|error| session.hushed(Failure::of_call(&error, line)))
}
