//! `scontrol update NodeName=…`.

use std::ffi::OsString;

use skerry_model::{NodeAction, NodeUpdate, RefusalCode, Text, parse_number};

use super::setting::Reader::Plain;
use super::setting::{self, Keys, Problem, Setting, aborted, refuse, set};
use super::{every_node, joined_settings, load_cluster, means_every_node, refused};
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::scontrol::session::Session;
use crate::slurm::scontrol::{absent, keyword};

#[derive(Default)]
pub struct Request {
    update: NodeUpdate,
    /// A node has one list of features, so this may only repeat the available ones.
    active_features: Option<Vec<String>>,
    has_resume_after: bool,
}

pub const KEYS: Keys<Request> = &[
    ("Nod|eName", Plain(names)),
    ("Ac|tiveFeatures", Plain(|r, s| set(&mut r.active_features, s.names()))),
    ("Av|ailableFeatures", Plain(|r, s| set(&mut r.update.features, s.names()))),
    ("Co|mment", Plain(|r, s| set(&mut r.update.comment, s.text.clone()))),
    ("F|eatures", Plain(|r, s| set(&mut r.update.features, s.names()))),
    ("E|xtra", Plain(|r, s| set(&mut r.update.extra, unquoted(&s.text)))),
    ("InstanceI|d", Plain(|r, s| set(&mut r.update.instance_id, s.text.clone()))),
    ("InstanceT|ype", Plain(|r, s| set(&mut r.update.instance_type, s.text.clone()))),
    ("Res|umeAfter", Plain(resume_after)),
    ("R|eason", Plain(|r, s| set(&mut r.update.reason, unquoted(&s.text)))),
    ("S|tate", Plain(|r, s| set(&mut r.update.action, action(s)?))),
    ("W|eight", Plain(|r, s| set(&mut r.update.weight, weight(s)?))),
];

/// Skerry lacks those without an action.
const STATES: &[(&str, Option<NodeAction>)] = &[
    ("DRA|IN", Some(NodeAction::Drain)),
    ("DOWN", Some(NodeAction::Down)),
    ("RES|UME", Some(NodeAction::Resume)),
    ("UND|RAIN", Some(NodeAction::Undrain)),
    ("IDLE", Some(NodeAction::Idle)),
    ("CAN|CEL_REBOOT", Some(NodeAction::CancelReboot)),
    ("FAI|L", Some(NodeAction::Fail)),
    ("FUT|URE", None),
    ("NOR|ESP", None),
    ("POWER_D|OWN", None),
    ("POWER_DOWN_A|SAP", None),
    ("POWER_DOWN_F|ORCE", None),
    ("POWER_U|P", None),
];

fn names(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    request.update.nodes = setting.value.parse().map_err(refuse(RefusalCode::InvalidNodeName))?;
    Ok(())
}

fn weight(setting: &Setting) -> Result<u32, Problem> {
    parse_number(&setting.value).map_err(|cause| {
        let failure = Failure::error(format!("Invalid value {} for Weight", setting.word));
        Problem::Worded(failure.because(cause))
    })
}

/// Each drain or down replaces the node's time to resume, so -1 needs only to give none.
fn resume_after(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let seconds = (setting.value != "-1").then(|| parse_number::<u32>(&setting.value)).transpose();
    let seconds = seconds.map_err(|cause| {
        let failure = Failure::error(format!("Invalid value {} for ResumeAfter", setting.word));
        Problem::Worded(failure.because(cause))
    })?;
    request.update.resume_after = seconds.map(|it| std::time::Duration::from_secs(it.into()));
    request.has_resume_after = true;
    Ok(())
}

/// Scripts often quote a reason twice.
fn unquoted(text: &Text) -> Text {
    match text.as_bytes() {
        [b'"', inner @ .., b'"'] => inner.into(),
        plain => plain.into(),
    }
}

fn action(setting: &Setting) -> Result<NodeAction, Problem> {
    let failure = match keyword::find(STATES, &setting.value) {
        Some((_, Some(action))) => return Ok(*action),
        Some((state, None)) => {
            let name = state.name();
            return Err(Problem::Worded(absent::refused(format!("State={name}"), &name)));
        }
        None => {
            let valid = "NoResp DRAIN FAIL FUTURE RESUME POWER_DOWN POWER_UP UNDRAIN";
            aborted(format!("Invalid input: {}", setting.word))
                .and(Line::Bare(format!("Valid states are: {valid}")))
                .and(Line::Bare("Not all states are valid given a node's prior state".into()))
        }
    };
    Err(Problem::Worded(
        failure.because("Skerry sets DRAIN, FAIL, DOWN, RESUME, UNDRAIN, IDLE and CANCEL_REBOOT"),
    ))
}

pub fn parse(words: &[OsString]) -> Outcome<NodeUpdate> {
    let Request { update, active_features, has_resume_after } =
        setting::read(KEYS, &joined_settings(words)?, refused, aborted)?;
    if active_features.is_some() && active_features != update.features {
        let message = "ActiveFeatures is supported only beside the same AvailableFeatures";
        return Err(Failure::error(message));
    }
    let takes_out =
        matches!(update.action, Some(NodeAction::Drain | NodeAction::Down | NodeAction::Fail));
    if has_resume_after && !takes_out {
        let message =
            "You can only specify a resume time when DOWNING or DRAINING a node. Request denied";
        return Err(Failure::bare(message));
    }
    if takes_out && update.reason.as_ref().is_none_or(Text::is_empty) {
        let message = "You must specify a reason when DOWNING or DRAINING a node. Request denied";
        return Err(Failure::bare(message));
    }
    if update == (NodeUpdate { nodes: update.nodes.clone(), ..NodeUpdate::default() }) {
        return Err(Failure::bare("No changes specified"));
    }
    if update.nodes.is_empty() {
        return Err(refused(RefusalCode::InvalidNodeName.because("no node is named")));
    }
    Ok(update)
}

pub fn update(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let mut update = parse(words)?;
    if means_every_node(&update.nodes) {
        update.nodes = every_node(&load_cluster(session)?);
    }
    session.client.update_nodes(&update).map_err(|error| session.failed("slurm_update", &error))
}
