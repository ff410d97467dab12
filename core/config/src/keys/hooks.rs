//! The values of the cluster's keys for hooks and for `PrivateData`.

use std::time::Duration;

use skerry_model::ParseError;

use super::cluster::Cluster;
use super::{Key, Outcome, Shortfall, honour, put};
use crate::Private;
use crate::values::{is_among, items, name, seconds, within};

/// A request may wait as long again for its turn, and commands give up after 30 s.
const LONGEST_FILTER_SECONDS: u64 = 12;

#[rustfmt::skip]
pub const PROLOG_FLAGS: &[Key<Cluster>] = &[
    honour("Alloc", |c, _| put(&mut c.settings.hooks.flags.alloc, true)),
    honour("NoHold", |c, _| put(&mut c.settings.hooks.flags.no_hold, true)),
    honour("DeferBatch", |c, _| put(&mut c.settings.hooks.flags.defer_batch, true)),
    honour("Serial", |c, _| put(&mut c.settings.hooks.node.serial, true)),
    honour("ForceRequeueOnFail", |c, _| {
        c.settings.hooks.flags.alloc = true;
        put(&mut c.settings.hooks.flags.force_requeue, true)
    }),
    honour("Contain RunInJob", |c, _| only_alloc(c, "it counts as Alloc, and no container is made")),
    honour("X11", |c, _| only_alloc(c, "it counts as Alloc, and X11 is not forwarded")),
];

fn only_alloc(cluster: &mut Cluster, consequence: &'static str) -> Outcome {
    cluster.settings.hooks.flags.alloc = true;
    Err(Shortfall::Partly(consequence))
}

pub fn add_program(programs: &mut Vec<String>, text: &str) -> Outcome {
    programs.extend((!text.is_empty()).then(|| text.to_owned()));
    Ok(())
}

/// A pattern that could never be expanded would drain every node.
pub fn add_pattern(patterns: &mut Vec<String>, text: &str) -> Outcome {
    glob::Pattern::new(text)
        .map_err(|error| ParseError::new(text, format!("is no valid pattern: {}", error.msg)))?;
    add_program(patterns, text)
}

/// Zero and Slurm's 65534, which its own listings show, wait for ever.
pub fn timeout(text: &str) -> Result<Option<Duration>, ParseError> {
    Ok(Some(seconds(text)?).filter(|time| ![0, 65_534].contains(&time.as_secs())))
}

/// Every process takes a moment to die, so zero counts as a second.
pub fn unkillable_timeout(text: &str) -> Result<Duration, ParseError> {
    Ok(seconds(text)?.max(Duration::from_secs(1)))
}

pub fn filter_timeout(text: &str) -> Result<Duration, ParseError> {
    within(text, 1..=LONGEST_FILTER_SECONDS).map(Duration::from_secs)
}

pub fn mail_domain(text: &str) -> Result<Option<String>, ParseError> {
    (!text.is_empty()).then(|| name(text.trim_start_matches('@'))).transpose()
}

/// A misspelled word is an error, since passing over it would show what the site means to hide.
pub fn set_private_data(cluster: &mut Cluster, text: &str) -> Outcome {
    use Private::{Accounts, Events, Jobs, Nodes, Partitions, Reservations, Usage, Users};
    const ALL: [Private; 8] =
        [Accounts, Events, Jobs, Nodes, Partitions, Reservations, Usage, Users];
    // `cloud` only ever made more nodes visible.
    for item in items(text).filter(|item| !is_among(item, "none cloud")) {
        let spellings = |kind: Private| [kind.word(), kind.word().trim_end_matches('s')].join(" ");
        let is_meant = |kind: &Private| is_among(item, "all") || is_among(item, &spellings(*kind));
        if !ALL.iter().any(is_meant) {
            let words = ALL.map(Private::word).join(", ");
            return Err(ParseError::new(item, format!("is none of {words}")).into());
        }
        cluster.settings.private_data.extend(ALL.into_iter().filter(is_meant));
    }
    Ok(())
}
