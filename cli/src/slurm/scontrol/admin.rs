//! Rebooting nodes, and tuning and stopping the controller.

use std::ffi::OsString;

use skerry_model::{NodeAction, NodeUpdate, RebootWhen, RefusalCode, parse_number};
use skerry_proto::v1::TuneRequest;

use super::keyword::{self, Keyword};
use super::session::Session;
use super::update::{self, Setting};
use crate::client::CallError;
use crate::slurm::failure::{Failure, Line, Outcome};

fn next_state(typed: &str) -> Outcome<NodeAction> {
    let states = [("D|OWN", NodeAction::Down), ("R|ESUME", NodeAction::Resume)];
    keyword::find(&states, typed).map(|(_, state)| *state).ok_or_else(|| {
        Failure::bare(format!("Invalid state: {typed}"))
            .and(Line::Bare("Valid states: DOWN, RESUME".into()))
    })
}

/// `nodes` is a list of them, or `ALL`.
fn change_nodes(
    session: &mut Session,
    nodes: &OsString,
    update: NodeUpdate,
) -> Result<(), CallError> {
    let invalid = |problem| CallError::Refused(RefusalCode::InvalidNodeName.because(problem));
    let nodes = nodes.to_string_lossy().parse().map_err(invalid)?;
    let nodes = update::spelled_out(session, nodes)?;
    session.client.update_nodes(&NodeUpdate { nodes, ..update })
}

pub fn reboot(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let mut update = NodeUpdate { reboot: Some(RebootWhen::Idle), ..NodeUpdate::default() };
    let mut lists = Vec::new();
    for word in words {
        match Setting::parse(word) {
            Some(it) if Keyword("reason").accepts(&it.key) => update.reason = Some(it.text),
            Some(it) if Keyword("nextstate").accepts(&it.key) => {
                update.action = Some(next_state(&it.value)?);
            }
            _ if word.eq_ignore_ascii_case("ASAP") => update.reboot = Some(RebootWhen::Asap),
            _ => lists.push(word),
        }
    }
    let nodes = match lists[..] {
        [] => return Err(Failure::bare("Missing node list. Specify ALL|<NodeList>")),
        [nodes] => nodes,
        _ => return Err(Failure::bare("too many arguments for keyword:reboot")),
    };
    change_nodes(session, nodes, update).map_err(|error| match error {
        CallError::Refused(refusal) if refusal.code == RefusalCode::NotSupported => {
            Failure::error("RebootProgram isn't defined")
                .and(Line::Bare("scontrol_reboot_nodes error: Unspecified error".into()))
        }
        error => session.failed("scontrol_reboot_nodes", &error),
    })
}

pub fn cancel_reboot(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let missing = || Failure::bare("missing argument for keyword:cancel_reboot");
    let update = NodeUpdate { action: Some(NodeAction::CancelReboot), ..NodeUpdate::default() };
    let cancelled = change_nodes(session, words.first().ok_or_else(missing)?, update);
    cancelled.map_err(|error| session.failed("slurm_update", &error))
}

fn tune(session: &mut Session, function: &str, request: TuneRequest) -> Outcome<()> {
    session.client.tune(request).map_err(|error| match error {
        CallError::Refused(refusal) if refusal.code == RefusalCode::InvalidUser => session.hushed(
            Failure::bare(format!("{function} error: Permission denied")).because(refusal.cause),
        ),
        error => session.failed(function, &error),
    })
}

pub fn set_debug(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let [level] = words else {
        return Err(Failure::error("setdebug of nodes is not supported")
            .because("an agent logs at SlurmdDebug, from its start"));
    };
    let level = level.to_string_lossy().into_owned();
    skerry_config::log_level(&level).map_err(|problem| {
        Failure::bare(format!("invalid debug level: {level}")).because(problem)
    })?;
    tune(session, "slurm_set_debug_level", TuneRequest { log_level: Some(level), dampening: None })
}

pub fn set_dampening(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let typed = words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
    let factor =
        parse_number::<u16>(&typed).ok().filter(|&factor| factor > 0).ok_or_else(|| {
            Failure::bare(format!("invalid dampening factor: {typed}"))
                .because("it is from 1 to 65535")
        })?;
    let request = TuneRequest { log_level: None, dampening: Some(factor.into()) };
    tune(session, "slurm_set_fs_dampeningfactor", request)
}

pub fn shut_down(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let is_known = |word: &OsString| {
        ["slurmctld", "controller"].iter().any(|it| word.eq_ignore_ascii_case(it))
    };
    if let Some(word) = words.iter().find(|word| !is_known(word)) {
        return Err(Failure::bare(format!("invalid shutdown argument:{}", word.display())));
    }
    session.client.shut_down().map_err(|error| session.failed("slurm_shutdown", &error))?;
    if words.is_empty() {
        Line::Cause("the agents stay, and wait for the next controller".into()).print("scontrol");
    }
    Ok(())
}
