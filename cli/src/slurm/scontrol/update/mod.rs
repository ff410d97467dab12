//! `scontrol update`: tells from the keys what is being changed.

pub mod delete;
mod job;
mod new_node;
mod node;
mod partition;
pub mod reservation;
mod setting;
mod step;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io::{self, Write};

use skerry_model::{ClusterView, Hostlist, Refusal};

use super::keyword::Keyword;
use super::session::Session;
use crate::client::CallError;
use crate::slurm::failure::{Failure, Line, Outcome};
pub use setting::Setting;

type Update = fn(&mut Session, &[OsString]) -> Outcome<()>;

/// The first of these that any word names decides, so `JobId=1 Partition=gpu` changes a job.
/// Skerry lacks those without a function.
const ENTITIES: &[(&str, Option<Update>)] = &[
    ("Job|Id", Some(job::update)),
    ("Job|Name", Some(job::update)),
    ("Step|Id", Some(step::update)),
    ("Res|ervationName", Some(reservation::update)),
    ("Nod|eName", Some(node::update)),
    ("Fr|ontendName", None),
    ("Par|titionName", Some(partition::update)),
    ("Sl|urmctldDebug", Some(debug_level)),
    ("SuspendExcNodes", None),
    ("SuspendExcParts", None),
    ("SuspendExcStates", None),
];

pub fn run(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    if words.is_empty() {
        return Err(Failure::bare("too few arguments for update keyword"));
    }
    let key_of = |word: &OsString| {
        Setting::parse(word).map_or_else(|| word.to_string_lossy().into_owned(), |it| it.key)
    };
    let keys = Vec::from_iter(words.iter().map(key_of));
    let is_named = |entity| keys.iter().any(|key| Keyword(entity).accepts(key));
    match ENTITIES.iter().find(|(entity, _)| is_named(entity)) {
        Some((_, Some(update))) => update(session, words),
        Some((entity, None)) => {
            let name = Keyword(entity).name();
            Err(super::absent::refused(format!("update of {name}"), &name))
        }
        None => Err(Failure::bare("No valid entity in update command").and(Line::Bare(
            r#"Input line must include "NodeName", "PartitionName", "Reservation", "JobId", or "SlurmctldDebug""#.into(),
        ))),
    }
}

pub fn keys() -> Vec<(&'static str, Vec<String>)> {
    vec![
        ("job", setting::names(job::KEYS)),
        ("step", setting::names(step::KEYS)),
        ("node", setting::names(node::KEYS)),
        ("new node", setting::names(new_node::KEYS)),
        ("partition", setting::names(partition::KEYS)),
        ("reservation", setting::names(reservation::KEYS)),
    ]
}

/// The lines of `--help`, from the tables.
pub fn write_keys(out: &mut dyn Write) -> io::Result<()> {
    for (entity, names) in keys() {
        for (row, names) in names.chunks(5).enumerate() {
            writeln!(out, "  {:<13}{}", if row == 0 { entity } else { "" }, names.join(" "))?;
        }
    }
    Ok(())
}

fn debug_level(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    match &joined_settings(words)?[..] {
        [level] => super::admin::set_debug(session, &[level.value.as_str().into()]),
        _ => Err(Failure::bare("too many arguments for keyword:update")),
    }
}

/// A reservation may name nodes and a partition, so it comes first.
pub fn create(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let Some(first) = words.first() else {
        return Err(Failure::bare("too few arguments for create keyword"));
    };
    let kinds: [(&str, Update); 3] = [
        ("res|ervationName", reservation::create),
        ("par|titionName", partition::create),
        ("nod|eName", new_node::create),
    ];
    let names = |entity, word: &OsString| {
        Keyword(entity).accepts(word.to_string_lossy().split('=').next().unwrap_or_default())
    };
    match kinds.iter().find(|(entity, _)| words.iter().any(|word| names(entity, word))) {
        Some((_, create)) => create(session, words),
        None => Err(Failure::error(format!("Invalid creation entity: {}", first.display()))
            .because("a reservation, a partition or nodes can be created")),
    }
}

/// With the cluster's nodes in place of `ALL`.
pub fn spelled_out(session: &mut Session, nodes: Hostlist) -> Result<Hostlist, CallError> {
    if means_every_node(&nodes) { Ok(every_node(&session.client.cluster()?)) } else { Ok(nodes) }
}

/// For nodes and partitions, every word needs its `=`.
fn joined_settings(words: &[OsString]) -> Outcome<Vec<Setting>> {
    let invalid = |word: &OsString| {
        Failure::error(format!("Invalid input: {}  Request aborted", word.display()))
            .because("write each setting as Key=Value, as in NodeName=n1")
    };
    words.iter().map(|word| Setting::parse(word).ok_or_else(|| invalid(word))).collect()
}

fn refused(refusal: Refusal) -> Failure {
    let line = |message: &str| Line::Bare(format!("slurm_update error: {message}"));
    Failure::of_call(&CallError::Refused(refusal), line)
}

fn load_cluster(session: &mut Session) -> Outcome<ClusterView> {
    session
        .client
        .cluster_for(crate::client::Needs::Neither)
        .map_err(|error| session.failed("slurm_update", &error))
}

fn means_every_node(nodes: &Hostlist) -> bool {
    matches!(nodes.names(), [only] if only.eq_ignore_ascii_case("ALL"))
}

fn every_node(cluster: &ClusterView) -> Hostlist {
    cluster.nodes.iter().map(|node| node.record.name.as_str()).collect()
}
