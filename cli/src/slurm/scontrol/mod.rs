//! `scontrol`: shows and changes jobs, nodes and partitions.

mod absent;
mod act;
mod admin;
mod config;
mod controllers;
mod job_verbs;
mod local;
mod script;
mod session;
mod show;
mod update;
mod verbs;

use std::ffi::OsString;
use std::io::{self, Write};

use super::failure::{Failure, Line, Outcome};
use super::getopt::{self, Operands, Opt, Takes};
use super::json::{Dialect, Notation};
use super::keyword;
use super::manual::Manual;
use super::values::parse_user;
use super::{clusters, json};
use crate::client::Client;
use session::{Session, Switches, Verbosity};
pub use show::hosts::read as read_hosts;

#[derive(Clone, Copy)]
enum Meaning {
    Switch(fn(&mut Switches)),
    Document(Notation),
    Clusters,
    Uid,
    /// Skerry has no federations and no nodes of the future, so these change nothing.
    Needless,
    Help,
    Version,
}

const fn flag(
    long: &'static [&'static str],
    short: Option<u8>,
    meaning: Meaning,
    help: &'static str,
) -> Opt<Meaning> {
    Opt { long, short, takes: Takes::Nothing, help, meaning }
}

#[rustfmt::skip]
const OPTIONS: &[Opt<Meaning>] = {
    use Meaning::*;
    &[
        flag(&["all"], Some(b'a'), Switch(|s| s.all = true), "Include hidden partitions and their jobs"),
        flag(&["details"], Some(b'd'), Switch(|s| s.details = true), "Add the cores, GPUs and NICs on each node"),
        flag(&["hide"], None, Switch(|s| s.all = false), "Undo --all"),
        Opt { takes: Takes::OptionalValue("PARSER"), ..flag(&["json"], None, Document(Notation::Json), "Print JSON; `list` names the parsers") },
        Opt { takes: Takes::OptionalValue("PARSER"), ..flag(&["yaml"], None, Document(Notation::Yaml), "The same, as YAML") },
        Opt { takes: Takes::Value("NAME"), ..flag(&["clusters", "cluster"], Some(b'M'), Clusters, "This cluster's name, or all") },
        flag(&["oneliner"], Some(b'o'), Switch(|s| s.one_line = true), "Print each record on one line"),
        flag(&["quiet"], Some(b'Q'), Switch(|s| s.verbosity = Verbosity::Quiet), "Tell of refusals only by the exit status"),
        Opt { takes: Takes::Value("USER"), ..flag(&["uid"], Some(b'u'), Uid, "Change jobs as this user, who must be you") },
        flag(&["verbose"], Some(b'v'), Switch(|s| s.verbosity = Verbosity::Verbose), "Give the cause of each failure"),
        flag(&["help", "usage"], Some(b'h'), Help, "Print this help"),
        flag(&["version"], Some(b'V'), Version, "Print the version"),
        flag(&["federation"], None, Needless, "Needless: there are no federations"),
        flag(&["future"], Some(b'F'), Needless, "Needless: no node is hidden for being in the future"),
        flag(&["local"], None, Needless, "Needless: there are no federations"),
        flag(&["sibling"], None, Needless, "Needless: there are no federations"),
    ]
};

const USAGE: &str = "\
Usage: scontrol [OPTION...] [COMMAND]

Shows and changes jobs, nodes and partitions. Without a command, it reads
commands from standard input.";

fn write_help(out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{USAGE}\n\nOptions:")?;
    getopt::write_help(out, OPTIONS)?;
    write_notes(out)
}

fn write_notes(out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n{}\nKeys of update:", verbs::HELP)?;
    update::write_keys(out)
}

pub fn manual() -> Manual {
    let manual = Manual::new(USAGE, OPTIONS)
        .with_notes(write_notes)
        .reading([
            "SCONTROL_ALL",
            "SLURM_CLUSTERS",
            "SLURM_CONF_OUT",
            "SLURM_TIME_FORMAT",
            "SLURM_TOPO_LEN",
        ])
        .with_verbs(verbs::keywords())
        .with_list("Unsupported commands", verbs::refused())
        .with_list("What it shows", show::entities(true))
        .with_list("What it does not show", show::entities(false));
    let add =
        |manual: Manual, (entity, keys)| manual.with_list(format!("Keys of a {entity}"), keys);
    update::keys().into_iter().fold(manual, add)
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    let parsed = getopt::parse(OPTIONS, arguments, Operands::Mixed)
        .map_err(|message| getopt::usage_failure("scontrol", message))?;
    let all = std::env::var_os("SCONTROL_ALL").is_some();
    let mut switches = Switches { all, ..Switches::default() };
    let mut cluster_names = std::env::var("SLURM_CLUSTERS").ok();
    for (option, value) in parsed.options {
        let value = value.unwrap_or_default().to_string_lossy().into_owned();
        match option.meaning {
            Meaning::Switch(set) => set(&mut switches),
            Meaning::Document(_) if value.eq_ignore_ascii_case("list") => {
                return Ok(json::write_parsers(out).map(|()| 0)?);
            }
            Meaning::Document(notation) => {
                switches.dialect = Some(Dialect::read(notation, &value)?)
            }
            Meaning::Clusters => cluster_names = Some(value),
            Meaning::Uid => {
                let unknown = || Failure::error(format!("--uid=\"{value}\" invalid"));
                switches.acting_user = Some(parse_user(&value).ok_or_else(unknown)?);
            }
            Meaning::Needless => {}
            Meaning::Help => return Ok(write_help(out).map(|()| 0)?),
            Meaning::Version => return Ok(writeln!(out, "{}", crate::VERSION_LINE).map(|()| 0)?),
        }
    }
    let mut client = Client::new().map_err(|error| Failure::of_call(&error, |m| Line::error(m)))?;
    if let Some(names) = cluster_names {
        clusters::ask_and_check(&mut client, &names)?;
    }
    let mut session = Session { out, client, switches, status: 0 };
    if parsed.operands.is_empty() {
        let mut prompt = super::prompt::Prompt::new("scontrol");
        while let Some(words) = prompt.ask(session.out)? {
            if verbs::run(&mut session, words)? == verbs::Flow::Quit {
                break;
            }
        }
    } else {
        verbs::run(&mut session, &parsed.operands)?;
    }
    Ok(session.status)
}
