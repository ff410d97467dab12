//! `sacctmgr`: shows and changes accounts, users, associations and QOS.
//!
//! A change is worked out here, on a copy of the book. The controller is sent the records that differ,
//! and judges those.

mod add;
mod clause;
mod delete;
mod draft;
mod flat;
mod limits;
mod modify;
mod selection;
mod session;
mod settings;
mod show;
#[cfg(test)]
mod tests;
mod verbs;

use std::ffi::OsString;
use std::io::{self, Write};

use super::failure::{Failure, Outcome};
use super::getopt::{self, Operands, Opt, Takes, named};
use super::manual::Manual;
use super::prompt::Prompt;
use session::{Session, Switches};

const NAME: &str = "sacctmgr";

#[rustfmt::skip]
const OPTIONS: &[Opt<()>] = {
    use Takes::{Nothing, OptionalValue};
    &[
        named(&["associations"], Some(b's'), Nothing, "Show users and accounts with their associations"),
        named(&["immediate"], Some(b'i'), Nothing, "Make changes without asking"),
        named(&["noheader"], Some(b'n'), Nothing, "Print no heading"),
        named(&["parsable"], Some(b'p'), Nothing, "End each field with |"),
        named(&["parsable2"], Some(b'P'), Nothing, "Put | between fields"),
        named(&["quiet"], Some(b'Q'), Nothing, "With -i, do not list the changes"),
        named(&["readonly"], Some(b'r'), Nothing, "Refuse every change"),
        named(&["verbose"], Some(b'v'), Nothing, "Needless: failures always come with their causes"),
        named(&["help", "usage"], Some(b'h'), Nothing, "Print this help"),
        named(&["version"], Some(b'V'), Nothing, "Print the version"),
        named(&["json"], None, OptionalValue("v0.0.42"), "Show every field, as JSON"),
        named(&["yaml"], None, OptionalValue("v0.0.42"), "The same, as YAML"),
    ]
};

/// sacctmgr's own complaints are set in by a space, and do not name the command.
fn complaint(text: impl std::fmt::Display) -> Failure {
    Failure::bare(format!(" {text}"))
}

const USAGE: &str = "\
Usage: sacctmgr [OPTION...] [COMMAND]

Shows and changes accounts, users, their associations and QOS. Without a
command, it reads commands from standard input.";

fn write_help(out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{USAGE}\n\nOptions:")?;
    getopt::write_help(out, OPTIONS)?;
    write_notes(out)
}

fn write_notes(out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n{}", verbs::HELP)?;
    limits::write_help(out)
}

pub fn manual() -> Manual {
    Manual::new(USAGE, OPTIONS)
        .with_notes(write_notes)
        .with_verbs(verbs::keywords())
        .with_list("Entities", verbs::entities())
        .with_list("Unsupported commands and entities", verbs::refused())
        .with_list(
            "Unsupported settings",
            settings::UNSUPPORTED.iter().map(|it| it.replace('|', "")),
        )
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    let parsed = getopt::parse(OPTIONS, arguments, Operands::Mixed)
        .map_err(|message| getopt::usage_failure(NAME, message))?;
    let has = |name| parsed.has(name);
    if has("help") {
        return Ok(write_help(out).map(|()| 0)?);
    } else if has("version") {
        return Ok(writeln!(out, "{}", crate::VERSION_LINE).map(|()| 0)?);
    }
    let switches = Switches {
        with_associations: has("associations"),
        immediate: has("immediate"),
        has_heading: !has("noheader"),
        style: super::fields::Style::of(has("parsable"), has("parsable2")),
        quiet: has("quiet"),
        read_only: has("readonly"),
        dialect: super::json::Dialect::latest_among(&parsed)?,
    };
    let mut session = Session::new(out, switches)?;
    if !parsed.operands.is_empty() {
        return verbs::run(&mut session, &parsed.operands).map(|_| 0);
    }
    let (mut prompt, mut status) = (Prompt::new(NAME), 0);
    while let Some(words) = prompt.ask(session.out)? {
        match verbs::run(&mut session, words) {
            Ok(verbs::Flow::Continue) => {}
            Ok(verbs::Flow::Quit) => break,
            Err(failure) => {
                session.out.flush()?;
                status = failure.report(NAME);
            }
        }
    }
    Ok(status)
}
