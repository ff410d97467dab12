//! The `Key=Value` words that describe a reservation.

use std::time::Duration;

use skerry_model::ReservationFlag as Flag;
use skerry_model::{Hostlist, ParseError, RefusalCode, Reservation, ReservationUpdate};
use skerry_model::{TimeLimit, Timestamp};

use super::super::partition::signed_nodes;
use super::super::setting::Reader::{Plain, Signed};
use super::super::setting::{Keys, Problem, Setting, Sign, refuse, set};
use crate::slurm::display::time::local_now;
use crate::slurm::failure::Failure;
use crate::slurm::scontrol::{absent, keyword};
use crate::slurm::values::{parse_moment, parse_scaled_count};

/// What is added to a list and taken from it, in order.
pub type Changes = Vec<(Sign, String)>;

#[derive(Debug, Default)]
pub struct Request {
    pub update: ReservationUpdate,
    pub nodes: Changes,
    pub users: Changes,
    pub groups: Changes,
    pub accounts: Changes,
    pub duration: Option<(Sign, Duration)>,
}

pub const KEYS: Keys<Request> = &[
    ("R|eservationName", Plain(name)),
    ("A|ccounts", Signed(|r, s| names(&mut r.update.accounts, &mut r.accounts, s))),
    ("Com|ment", Plain(|r, s| set(&mut r.update.comment, s.text.clone()))),
    ("D|uration", Signed(duration)),
    ("E|ndTime", Plain(|r, s| set(&mut r.update.end, moment(s, "end")?))),
    ("Fe|atures", Plain(features)),
    ("Fl|ags", Signed(flags)),
    ("G|roups", Signed(|r, s| names(&mut r.update.groups, &mut r.groups, s))),
    ("NodeC|nt", Plain(node_count)),
    ("NodeCo|unt", Plain(node_count)),
    ("N|odes", Signed(|r, s| signed_nodes(&mut r.update.nodes, &mut r.nodes, s))),
    ("P|artitionName", Plain(|r, s| set(&mut r.update.partition, s.value.clone()))),
    ("St|artTime", Plain(|r, s| set(&mut r.update.start, moment(s, "start")?))),
    ("U|sers", Signed(|r, s| names(&mut r.update.users, &mut r.users, s))),
];

/// Slurm's keys for reserving less than whole nodes, or other things than nodes.
pub const ABSENT_KEYS: &[(&str, ())] = &[
    ("B|urstBuffer", ()),
    ("Cor|eCnt", ()),
    ("CoreCo|unt", ()),
    ("CPUC|nt", ()),
    ("L|icenses", ()),
    ("M|axStartDelay", ()),
    ("T|RES", ()),
    ("TRESP|erNode", ()),
];

/// Skerry lacks those without a flag.
const FLAGS: &[(&str, Option<Flag>)] = &[
    ("ALL_NODES", Some(Flag::AllNodes)),
    ("An|y_nodes", None),
    ("D|aily", Some(Flag::Daily)),
    ("F|lex", Some(Flag::Flex)),
    ("H|ourly", Some(Flag::Hourly)),
    ("I|gnore_jobs", Some(Flag::IgnoreJobs)),
    ("L|icense_only", None),
    ("Mag|netic", Some(Flag::Magnetic)),
    ("M|aintenance", Some(Flag::Maint)),
    ("N|o_hold_jobs_after_end", Some(Flag::NoHoldJobsAfter)),
    ("O|verlap", Some(Flag::Overlap)),
    ("Pu|rge_comp", None),
    ("P|art_nodes", Some(Flag::PartNodes)),
    ("Replace_|down", Some(Flag::ReplaceDown)),
    ("R|eplace", None),
    ("SPEC_NODES", Some(Flag::SpecNodes)),
    ("S|tatic_alloc", Some(Flag::Static)),
    ("T|ime_float", None),
    ("U|ser_delete", None),
    ("Weekd|ay", Some(Flag::Weekday)),
    ("Weeke|nd", Some(Flag::Weekend)),
    ("Weekl|y", Some(Flag::Weekly)),
];

fn worded(message: String, cause: impl std::fmt::Display) -> Problem {
    Problem::Worded(Failure::error(message).because(cause))
}

fn name(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    request.update.name.clone_from(&setting.value);
    Ok(())
}

fn names(
    whole: &mut Option<Vec<String>>,
    changes: &mut Changes,
    setting: &Setting,
) -> Result<(), Problem> {
    let Some(sign) = setting.sign else { return set(whole, setting.names()) };
    changes.extend(setting.names().into_iter().map(|name| (sign, name)));
    Ok(())
}

fn moment(setting: &Setting, which: &str) -> Result<Timestamp, Problem> {
    let invalid = |cause| worded(format!("Invalid {which} time {}.", setting.word), cause);
    parse_moment(&setting.value, &local_now()).map_err(invalid)
}

fn duration(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let invalid = |cause: ParseError| worded(format!("Invalid duration {}.", setting.word), cause);
    let (sign, text) = Sign::split(&setting.value);
    // Unlike a job's time limit, zero is not unlimited.
    let length = match text.parse::<TimeLimit>().map_err(invalid)?.duration() {
        Some(length) => length,
        None if text.starts_with('0') => Duration::ZERO,
        None => Reservation::UNLIMITED,
    };
    match setting.sign.or(sign) {
        Some(Sign::Minus) if setting.value == "-1" && setting.sign.is_none() => {
            set(&mut request.update.duration, Reservation::UNLIMITED)
        }
        Some(sign) => set(&mut request.duration, (sign, length)),
        None => set(&mut request.update.duration, length),
    }
}

fn features(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let given = (!setting.value.is_empty()).then(|| setting.value.parse()).transpose();
    set(&mut request.update.features, given.map_err(refuse(RefusalCode::InvalidFeature))?)
}

fn node_count(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let invalid = |cause| worded(format!("\"{}\" is not a valid node count", setting.value), cause);
    set(&mut request.update.node_count, parse_scaled_count(&setting.value).map_err(invalid)?)
}

/// As in Slurm, `Flags=` adds to those that a reservation has.
fn flags(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    for signed in setting.names() {
        let (sign, word) = Sign::split(&signed);
        let word = word.split('=').next().unwrap_or(word);
        let flag = match keyword::find(FLAGS, word) {
            Some((_, Some(flag))) => *flag,
            Some((known, None)) => {
                let message = format!("flag {} is not supported.", known.name().to_uppercase());
                return Err(worded(message, absent::reason(&known.name()).unwrap_or_default()));
            }
            None => {
                let known = FLAGS.iter().filter_map(|(_, flag)| flag.map(Flag::word));
                let cause = format!("the flags are {}", Vec::from_iter(known).join(", "));
                return Err(worded(format!("Error parsing flags {}.", setting.value), cause));
            }
        };
        match sign.or(setting.sign) {
            Some(Sign::Minus) => request.update.removed_flags.push(flag),
            _ => request.update.added_flags.push(flag),
        }
    }
    Ok(())
}

impl Request {
    pub fn builds_on_the_present(&self) -> bool {
        let lists = [&self.nodes, &self.users, &self.groups, &self.accounts];
        self.duration.is_some() || lists.iter().any(|changes| !changes.is_empty())
    }

    /// Works `+=` and `-=` into the update.
    pub fn applied_to(self, present: &Reservation) -> ReservationUpdate {
        let mut update = self.update;
        if !self.nodes.is_empty() {
            let before: &Hostlist = update.nodes.as_ref().unwrap_or(&present.nodes);
            let nodes = super::super::partition::changed(before, &self.nodes);
            // An empty list would have nodes chosen anew.
            update.node_count = update.node_count.or(nodes.is_empty().then_some(0));
            update.nodes = Some(nodes);
        }
        for (whole, changes, before) in [
            (&mut update.users, self.users, &present.users),
            (&mut update.groups, self.groups, &present.groups),
            (&mut update.accounts, self.accounts, &present.accounts),
        ] {
            if !changes.is_empty() {
                *whole = Some(changed(whole.as_ref().unwrap_or(before), changes));
            }
        }
        update.duration = match self.duration {
            Some((Sign::Plus, more)) => Some(present.duration().saturating_add(more)),
            Some((Sign::Minus, less)) => Some(present.duration().saturating_sub(less)),
            None => update.duration,
        };
        update
    }
}

/// In a list of those who are denied, or an empty one, `-=` denies one more and `+=` one fewer.
fn changed(before: &[String], changes: Changes) -> Vec<String> {
    let mut names = before.to_vec();
    let denies = before.first().map(|first| first.starts_with('-'));
    for (sign, name) in changes {
        let denies = denies.unwrap_or(sign == Sign::Minus);
        let entry = if denies { format!("-{name}") } else { name };
        if denies == (sign == Sign::Plus) {
            names.retain(|other| *other != entry);
        } else if !names.contains(&entry) {
            names.push(entry);
        }
    }
    names
}
