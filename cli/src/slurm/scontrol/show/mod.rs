//! `scontrol show`, and the other commands that only look.

mod associations;
mod cluster;
pub mod hosts;
mod job;
mod jobs;
mod json;
mod machine;
mod node;
mod partition;
mod record;
mod reservation;
mod shares;
mod step;
#[cfg(test)]
mod tests;
mod topology;

use std::ffi::OsString;
use std::fmt::Display;

use skerry_model::Text;

use super::keyword;
use super::session::{Session, Verbosity};
use crate::slurm::failure::{Failure, Outcome};

pub use jobs::completing;
pub use machine::addresses;

/// Shows the one that is named, or else all.
type Show = fn(&mut Session, Option<&str>) -> Outcome<()>;

/// Skerry lacks those without a function.
const ENTITIES: &[(&str, Option<Show>)] = &[
    ("j|obs", Some(jobs::jobs)),
    ("j|obid", Some(jobs::jobs)),
    ("st|eps", Some(jobs::steps)),
    ("n|odes", Some(cluster::nodes)),
    ("pa|rtitions", Some(cluster::partitions)),
    ("pa|rtitionname", Some(cluster::partitions)),
    ("c|onfig", Some(cluster::config)),
    ("li|censes", Some(cluster::licenses)),
    ("r|eservations", Some(cluster::reservations)),
    ("r|eservationname", Some(cluster::reservations)),
    ("t|opology", Some(topology::show)),
    ("hostn|ames", Some(hosts::expand)),
    ("hostl|ist", Some(hosts::fold)),
    ("hostlists|orted", Some(hosts::fold_sorted)),
    ("a|liases", Some(machine::aliases)),
    ("as|soc_mgr", Some(|session, word| associations::show(session, word.as_slice()))),
    ("ca|che", Some(|session, word| associations::show(session, word.as_slice()))),
    ("d|aemons", Some(machine::daemons)),
    // Slurm's answers on a cluster that has none of these.
    ("bb|stat", Some(|_, _| Ok(()))),
    ("bu|rstbuffer", Some(|_, _| Ok(()))),
    ("dw|stat", Some(|_, _| Ok(()))),
    ("f|ederation", Some(|_, _| Ok(()))),
    ("fr|ontend", Some(|session, _| say_absent(session, "No nodes in the system"))),
    ("sl|urmd", None),
];

/// Those that can be shown, or else those that are refused.
pub fn entities(are_shown: bool) -> Vec<String> {
    keyword::names_if(ENTITIES, |show| show.is_some() == are_shown)
}

pub fn run(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let words = Vec::from_iter(words.iter().map(|word| word.to_string_lossy()));
    if let [entity, filters @ ..] = &words[..]
        && filters.len() > 1
    {
        return match keyword::find(&[("as|soc_mgr", ()), ("ca|che", ())], entity) {
            Some(_) => associations::show(session, &Vec::from_iter(filters.iter().map(|it| &**it))),
            None => Err(Failure::bare("too many arguments for keyword:show")),
        };
    }
    let mut words = words.into_iter();
    let (typed, next) = (words.next().unwrap_or_default(), words.next());
    let (entity, name) = match typed.split_once('=') {
        Some((entity, name)) => (entity, Some(name)),
        None => (&*typed, next.as_deref()),
    };
    match keyword::find(ENTITIES, entity) {
        Some((_, Some(show))) => show(session, name),
        Some((known, None)) => {
            Err(super::absent::refused(format!("show {}", known.name()), &known.name()))
        }
        None => Err(Failure::bare(format!("invalid entity:{typed} for keyword:show "))
            .suggesting(entity, keyword::names(ENTITIES))),
    }
}

/// Slurm says this on standard output.
fn say_absent(session: &mut Session, message: impl Display) -> Outcome<()> {
    if session.switches.verbosity != Verbosity::Quiet {
        writeln!(session.out, "{}", Text::from(message.to_string()))?;
    }
    Ok(())
}

fn say_not_found(session: &mut Session, kind: &str, name: &str) -> Outcome<()> {
    session.status = 1;
    say_absent(session, format_args!("{kind} {name} not found"))
}
