//! What `KEY=VALUE` does to each kind of record. An error is a sentence for the person.

use std::collections::BTreeSet;
use std::time::Duration;

use skerry_model::{Account, Accounts, AdminLevel, Association, ParseError, PreemptMode, Qos};
use skerry_model::{AssociationId, parse_duration, parse_number};
use skerry_model::{QosFlag, QosList, Shares, User, check_book_label, check_book_name};

use super::clause::{Clause, Operator};
use super::limits;
use crate::slurm::keyword;

/// How Slurm's dumps spell `Fairshare=parent`.
pub const PARENT_SHARES: u32 = i32::MAX as u32;

/// Slurm's settings that nothing here would heed.
pub const UNSUPPORTED: &[&str] = &[
    "GrpJobsA|ccrue",
    "MaxJobsA|ccrue",
    "MaxJobsAccruePerAccount",
    "MaxJobsAccruePA",
    "MaxJobsAccruePerUser",
    "MaxJobsAccruePU",
    "MaxTRESRunMins",
    "MinPrio|Threshold",
    "LimitF|actor",
    "UsageT|hreshold",
    "DefaultW|CKey",
    "WCK|eys",
    "Com|ment",
    "Fl|ags",
    "Cla|ssification",
    "Fe|atures",
    "Fed|eration",
    "FedS|tate",
];

/// Whether the key was one of those that the function sets.
pub type Taken = Result<bool, String>;

pub fn lower_name(text: &str) -> Result<String, ParseError> {
    check_book_name(text).map(|()| text.to_ascii_lowercase())
}

/// Slurm keeps these in lower case too.
fn label(clause: &Clause) -> Result<String, String> {
    let text = clause.single()?;
    check_book_label(text).map(|()| text.to_ascii_lowercase()).map_err(|error| clause.blame(error))
}

fn known_qos(book: &Accounts, name: &str) -> Result<String, String> {
    let found = book.qos(&name.to_ascii_lowercase()).map(|qos| qos.name.clone());
    found.ok_or_else(|| format!("there is no QOS {name}; `sacctmgr add qos {name}` makes it"))
}

pub fn admin_level(text: &str) -> Result<AdminLevel, ParseError> {
    const LEVELS: &[(&str, AdminLevel)] = &[
        ("n|one", AdminLevel::None),
        ("o|perator", AdminLevel::Operator),
        ("a|dministrator", AdminLevel::Administrator),
        ("s|uperuser", AdminLevel::Administrator),
    ];
    keyword::find(LEVELS, text).map_or_else(|| text.parse(), |(_, level)| Ok(*level))
}

/// Says so, if the key is one of Slurm's that Skerry lacks.
pub fn unsupported(clause: &Clause) -> Option<String> {
    let name = UNSUPPORTED.iter().find(|name| clause.is(name))?;
    Some(format!("{} is not supported", name.replace('|', "")))
}

/// For a key that nothing has taken. Clearing what is never set is granted.
pub fn reject(clause: &Clause) -> Result<(), String> {
    match unsupported(clause) {
        Some(_) if clause.clears() => Ok(()),
        Some(why) => Err(why),
        None => Err(format!("Unknown option: {}", clause.word)),
    }
}

/// Whether it is `RawUsage=0`.
pub fn resets_usage(clause: &Clause) -> Taken {
    match clause.is("RawU|sage") {
        true if clause.single()? != "0" => Err(clause.blame("it can only be set to 0")),
        is_it => Ok(is_it),
    }
}

pub fn set_account(account: &mut Account, clause: &Clause) -> Taken {
    if clause.is("Des|cription") {
        account.description = label(clause)?;
    } else if clause.is("O|rganization") {
        account.organization = label(clause)?;
    } else {
        return Ok(false);
    }
    Ok(true)
}

pub fn set_user(user: &mut User, clause: &Clause) -> Taken {
    if clause.is("DefaultA|ccount") {
        user.default_account = lower_name(clause.single()?).map_err(|error| clause.blame(error))?;
    } else if clause.is("Ad|minLevel") {
        user.admin_level = clause.parsed(admin_level)?.unwrap_or(AdminLevel::None);
    } else {
        return Ok(false);
    }
    Ok(true)
}

pub fn set_association(association: &mut Association, clause: &Clause, book: &Accounts) -> Taken {
    if clause.is("Fa|irshare") || clause.is("S|hares") {
        association.shares = match clause.parsed(str::parse)?.unwrap_or_default() {
            Shares::Count(PARENT_SHARES) => Shares::Parent,
            shares => shares,
        };
    } else if clause.is("Pr|iority") {
        association.priority = clause.parsed(parse_number)?;
    } else if clause.is("DefaultQ|OS") {
        association.default_qos = clause.parsed(|name| known_qos(book, name))?;
    } else if clause.is("Q|osLevel") {
        set_qos_list(&mut association.qos, clause, book)?;
    } else if let Some(limit) = limits::find(clause.key, false) {
        limit.set(&mut association.limits, clause)?;
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Whether the clause gives a whole list, rather than changes to the one that is there.
fn replaces(clause: &Clause) -> bool {
    clause.clears() || clause.signed_items().any(|(operator, _)| operator == Operator::Set)
}

/// Its items, unless it clears the list.
fn list_items<'a>(clause: &Clause<'a>) -> impl Iterator<Item = (Operator, &'a str)> + use<'a> {
    (!clause.clears()).then(|| clause.signed_items()).into_iter().flatten()
}

fn set_qos_list(list: &mut QosList, clause: &Clause, book: &Accounts) -> Result<(), String> {
    if replaces(clause) {
        *list = QosList::default();
    }
    let mut items = Vec::from_iter(list_items(clause));
    items.sort_by_key(|(operator, _)| *operator != Operator::Set);
    for (operator, name) in items {
        let name = known_qos(book, name)?;
        match operator {
            Operator::Set => _ = list.own.insert(name),
            Operator::Add => list.grant(&name),
            Operator::Remove => list.revoke(&name),
        }
    }
    Ok(())
}

fn set_list<T: Ord>(
    list: &mut BTreeSet<T>,
    clause: &Clause,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<(), String> {
    if replaces(clause) {
        list.clear();
    }
    for (operator, item) in list_items(clause) {
        let item = read(item).map_err(|error| clause.blame(error))?;
        match operator {
            Operator::Set | Operator::Add => list.insert(item),
            Operator::Remove => list.remove(&item),
        };
    }
    Ok(())
}

/// None is the cluster's mode. A suspended job resumes by itself, which in Slurm takes `GANG`.
fn preempt_mode(text: &str) -> Result<Option<PreemptMode>, ParseError> {
    match text.to_ascii_lowercase().as_str() {
        "cluster" | "off" => Ok(None),
        "suspend,gang" | "gang,suspend" => Ok(Some(PreemptMode::Suspend)),
        _ => text.parse().map(Some),
    }
}

/// Unlike other times, a plain number is in seconds.
fn grace_time(text: &str) -> Result<Duration, ParseError> {
    let is_clock = text.contains(':');
    bounded(
        text,
        if is_clock { parse_duration(text)? } else { Duration::from_secs(parse_number(text)?) },
    )
}

fn bounded(text: &str, time: Duration) -> Result<Duration, ParseError> {
    let is_sane = time.as_secs() <= u32::MAX.into();
    is_sane.then_some(time).ok_or_else(|| ParseError::new(text, "is too long a time"))
}

pub fn set_qos(qos: &mut Qos, clause: &Clause, book: &Accounts) -> Taken {
    let flag = |text: &str| text.parse::<QosFlag>().map_err(|error| error.to_string());
    if clause.is("D|escription") {
        qos.description = label(clause)?;
    } else if clause.is("Pri|ority") {
        qos.priority = clause.parsed(parse_number)?.unwrap_or(0);
    } else if clause.is("F|lags") {
        set_list(&mut qos.flags, clause, flag)?;
    } else if clause.is("Pre|empt") {
        set_list(&mut qos.preempt, clause, |name| known_qos(book, name))?;
    } else if clause.is("PreemptM|ode") {
        qos.preempt_mode = clause.parsed(preempt_mode)?.flatten();
    } else if clause.is("PreemptE|xemptTime") {
        qos.preempt_exempt_time = clause.parsed(|text| bounded(text, parse_duration(text)?))?;
    } else if clause.is("Gra|ceTime") {
        qos.grace_time = clause.parsed(grace_time)?.unwrap_or_default();
    } else if clause.is("UsageF|actor") {
        qos.usage_factor = clause.parsed(str::parse)?.unwrap_or_default();
    } else if let Some(limit) = limits::find(clause.key, true) {
        limit.set(&mut qos.limits, clause)?;
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Sets one thing on an association of the book.
pub fn on_association(book: &mut Accounts, id: AssociationId, clause: &Clause) -> Taken {
    let known = book.clone();
    book.edit_association(id, |it| set_association(it, clause, &known)).unwrap_or(Ok(false))
}

pub fn on_qos(book: &mut Accounts, name: &str, clause: &Clause) -> Taken {
    let known = book.clone();
    book.edit_qos(name, |qos| set_qos(qos, clause, &known)).unwrap_or(Ok(false))
}

/// Sets one thing on an association or else on its user or, if it is the account's own, on that.
pub fn on_holder(book: &mut Accounts, id: AssociationId, clause: &Clause) -> Result<(), String> {
    let Some(association) = book.association(id).cloned() else { return Ok(()) };
    let on_owner = match &association.user {
        Some(name) => book.edit_user(name, |user| set_user(user, clause)),
        None => book.edit_account(&association.account, |account| set_account(account, clause)),
    };
    match on_owner.unwrap_or(Ok(false))? || on_association(book, id, clause)? {
        true => Ok(()),
        false => reject(clause),
    }
}
