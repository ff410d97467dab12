//! `scontrol delete`, of nodes or a reservation.

use std::ffi::OsString;

use skerry_model::{Hostlist, RefusalCode};

use super::reservation;
use super::setting::Setting;
use crate::client::CallError;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::scontrol::keyword::Keyword;
use crate::slurm::scontrol::session::Session;

const NODE: Keyword = Keyword("Nod|eName");

/// Takes `NodeName=NODES` or `node NODES`.
pub fn run(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let [first, rest @ ..] = words else { return reservation::delete(session, words) };
    let typed = first.to_string_lossy();
    let names = match (Setting::parse(first), rest) {
        (Some(setting), []) if NODE.accepts(&setting.key) => setting.value,
        (None, [names]) if NODE.accepts(&typed) => names.to_string_lossy().into(),
        _ => return reservation::delete(session, words),
    };
    let parsed = names.parse::<Hostlist>().map_err(|it| RefusalCode::InvalidNodeName.because(it));
    let deleted =
        parsed.map_err(CallError::Refused).and_then(|it| session.client.delete_nodes(&it));
    let line = |message: &str| Line::Bare(format!("delete_node {typed}: {message}"));
    deleted.map_err(|error| session.hushed(Failure::of_call(&error, line)))
}
