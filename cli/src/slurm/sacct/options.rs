//! sacct's options, and those of them that say what to print.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use skerry_model::Text;

use super::fields::{self, Content};
use super::site::Needs;
use super::stored::Stored;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::fields::{Style, Table, Units};
use crate::slurm::getopt::{self, Operands, Opt, Parsed, Takes, named};
use crate::slurm::json::{self, Dialect};

#[rustfmt::skip]
pub const OPTIONS: &[Opt<()>] = {
    use Takes::{Nothing, OptionalValue, Value};
    &[
        named(&["jobs"], Some(b'j'), Value("JOB[.STEP],..."), "Only these, whoever owns them and whenever they ran"),
        named(&["user", "uid"], Some(b'u'), Value("USERS"), "These users' jobs in place of your own"),
        named(&["allusers"], Some(b'a'), Nothing, "Everyone's jobs"),
        named(&["starttime"], Some(b'S'), Value("TIME"), "The window's start"),
        named(&["endtime"], Some(b'E'), Value("TIME"), "The window's end"),
        named(&["state"], Some(b's'), Value("STATES"), "Jobs that were in one of these states in the window"),
        named(&["accounts"], Some(b'A'), Value("ACCOUNTS"), "Jobs charged to these"),
        named(&["associations"], Some(b'x'), Value("IDS"), "Jobs of these associations"),
        named(&["qos"], Some(b'q'), Value("NAMES"), "Jobs with one of these QOS"),
        named(&["partition"], Some(b'r'), Value("NAMES"), "Jobs in these partitions"),
        named(&["name"], None, Value("NAMES"), "Jobs with these names"),
        named(&["nodelist"], Some(b'N'), Value("NODES"), "Anyone's jobs that ran on any of these"),
        named(&["group", "gid"], Some(b'g'), Value("GROUPS"), "Jobs of these groups"),
        named(&["wckeys"], Some(b'W'), Value("KEYS"), "Jobs with these wckeys"),
        named(&["constraints"], Some(b'C'), Value("FEATURES"), "Jobs whose constraint names all of these"),
        named(&["reason"], Some(b'R'), Value("REASONS"), "Jobs that are kept back for one of these"),
        named(&["flags"], Some(b'F'), Value("FLAGS"), "Jobs with one of these in their Flags, such as SchedBackfill"),
        named(&["nnodes"], Some(b'i'), Value("MIN[-MAX]"), "Jobs that were given so many nodes"),
        named(&["ncpus"], Some(b'I'), Value("MIN[-MAX]"), "Jobs that were given so many CPUs"),
        named(&["timelimit-min"], Some(b'k'), Value("LIMIT"), "Jobs with this time limit or, with -K, at least it"),
        named(&["timelimit-max"], Some(b'K'), Value("LIMIT"), "Jobs with at most this time limit"),
        named(&["allocations"], Some(b'X'), Nothing, "Leave out the steps, and with them what was used"),
        named(&["duplicates"], Some(b'D'), Nothing, "Also list the earlier runs of requeued jobs"),
        named(&["array"], None, Nothing, "Give each waiting task of an array a line"),
        named(&["whole-hetjob"], None, OptionalValue("yes|no"), "List all components of a named job, or only those named"),
        named(&["truncate"], Some(b'T'), Nothing, "Cut starts and ends to the window"),
        named(&["format", "fields"], Some(b'o'), Value("FIELDS"), "The fields, each with an optional %WIDTH or %-WIDTH"),
        named(&["brief"], Some(b'b'), Nothing, "Only the id, state and exit code"),
        named(&["long"], Some(b'l'), Nothing, "The fields of usage"),
        named(&["helpformat"], Some(b'e'), Nothing, "List the fields"),
        named(&["noheader"], Some(b'n'), Nothing, "Print no heading"),
        named(&["parsable"], Some(b'p'), Nothing, "End each field with |"),
        named(&["parsable2"], Some(b'P'), Nothing, "Put | between fields"),
        named(&["delimiter"], None, Value("TEXT"), "Put this between fields, in place of |"),
        named(&["units"], None, Value("K|M|G|T|P"), "Give sizes in this unit"),
        named(&["noconvert"], None, Nothing, "Give sizes in the unit in which they are counted"),
        named(&["expand-patterns"], None, Nothing, "Fill in the % patterns of StdIn, StdOut and StdErr"),
        named(&["json"], None, OptionalValue("PARSER"), "Every field, as JSON; `list` names the parsers"),
        named(&["yaml"], None, OptionalValue("PARSER"), "The same, as YAML"),
        named(&["batch-script"], Some(b'B'), Nothing, "Print the scripts of the jobs named with -j"),
        named(&["env-vars"], None, Nothing, "Print the environments with which they were submitted"),
        named(&["clusters"], Some(b'M'), Value("NAMES"), "This cluster's name, or all"),
        named(&["allclusters", "federation", "local"], Some(b'L'), Nothing, "Needless: there is one cluster"),
        named(&["use-local-uid"], None, Nothing, "Needless: there is one cluster"),
        named(&["verbose"], Some(b'v'), Nothing, "Tell the window"),
        named(&["help", "usage"], Some(b'h'), Nothing, "Print this help"),
        named(&["version"], Some(b'V'), Nothing, "Print the version"),
        named(&["completion"], Some(b'c'), Nothing, "Not supported: no completion log is written"),
        named(&["file"], Some(b'f'), Value("FILE"), "Not supported: no completion log is written"),
    ]
};

/// Each with the option that it stands for.
pub const VARIABLES: &[(&str, &str)] = &[
    ("SACCT_FEDERATION", "allclusters"),
    ("SACCT_FORMAT", "format"),
    ("SACCT_LOCAL", "allclusters"),
];

pub enum Output {
    Table(Table<Content>),
    Document(Dialect),
    Stored(Stored),
}

impl Output {
    pub fn needs(&self) -> Needs {
        match self {
            Self::Table(table) => fields::needs(&table.columns),
            Self::Document(_) => Needs { accounts: true, partitions: true },
            Self::Stored(_) => Needs { accounts: false, partitions: false },
        }
    }
}

pub fn fatal(text: impl std::fmt::Display) -> Failure {
    Failure::new(Line::Named(format!("fatal: {text}")))
}

pub struct Options(Parsed<'static, ()>);

impl Options {
    pub fn read(arguments: &[OsString]) -> Outcome<Self> {
        let parsed = getopt::parse(OPTIONS, arguments, Operands::Mixed);
        let options = Self(parsed.map_err(|mistake| mistake.into_failure(None))?);
        let refused = options.0.options.iter().find_map(|(option, _)| {
            Some((option.name(), option.help.strip_prefix("Not supported: ")?))
        });
        if let Some((name, why)) = refused {
            return Err(Failure::error(format!("--{name} is not supported: {why}")));
        }
        if !options.0.operands.is_empty() {
            let lines = options.0.operands.iter().map(|word| Line::error(word.display()));
            let failure = lines.fold(Failure::error("Unknown arguments:"), Failure::and);
            return Err(failure.because("jobs are named with -j"));
        }
        Ok(options)
    }

    pub fn asks_for_parsers(&self) -> bool {
        json::asks_for_parsers(&self.0)
    }

    /// Of each use of the option. One without a value gives an empty one.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &OsStr> {
        let uses = self.0.options.iter().filter(move |(row, _)| row.name() == name);
        uses.map(|(_, value)| value.as_deref().unwrap_or_default())
    }

    pub fn has(&self, name: &str) -> bool {
        self.values(name).next().is_some()
    }

    pub fn last(&self, name: &str) -> Option<String> {
        self.values(name).last().map(|value| value.to_string_lossy().into())
    }

    /// The items of every use of an option that takes a list.
    pub fn texts(&self, name: &str) -> impl Iterator<Item = Text> {
        let items = self.values(name).flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
        items.filter(|item| !item.is_empty()).map(Text::from)
    }

    pub fn lists(&self, name: &str) -> impl Iterator<Item = String> {
        self.texts(name).map(|item| String::from_utf8_lossy(item.as_bytes()).trim().into())
    }

    pub fn units(&self) -> Outcome<Units> {
        let Some(letter) = self.last("units") else {
            return Ok(if self.has("noconvert") { Units::Unconverted } else { Units::Largest });
        };
        Units::named(letter.trim_end_matches(['B', 'b'])).ok_or_else(|| {
            Failure::error(format!("Invalid unit type '{letter}'. Possible options are 'KMGTP'"))
                .and(Line::Named("fatal: Invalid unit type".into()))
        })
    }

    pub fn output(&self) -> Outcome<Output> {
        let stored = match (self.has("batch-script"), self.has("env-vars")) {
            (true, true) => {
                return Err(fatal("Options --batch-script and --env-vars are mutually exclusive"));
            }
            (true, false) => Some((Stored::Script, "scripts")),
            (false, true) => Some((Stored::Environment, "environment")),
            (false, false) => None,
        };
        match (stored, Dialect::among(&self.0)?) {
            (Some((_, what)), _) if self.texts("jobs").next().is_none() => Err(fatal(format!(
                "When requesting job {what} you must also request specific jobs with the '-j' option."
            ))),
            (Some((stored, _)), _) => Ok(Output::Stored(stored)),
            (None, Some(dialect)) => Ok(Output::Document(dialect)),
            (None, None) => self.table().map(Output::Table),
        }
    }

    fn table(&self) -> Outcome<Table<Content>> {
        if self.has("format") && self.has("long") {
            return Err(fatal(
                "Options -o(--format) and -l(--long) are mutually exclusive. \
                 Please remove one and retry.",
            ));
        }
        let mut format = Vec::from_iter(self.lists("format"));
        format.extend(self.has("brief").then(|| fields::BRIEF.into()));
        format.extend(self.has("long").then(|| fields::LONG.into()));
        if format.is_empty() {
            let preferred = std::env::var("SACCT_FORMAT").ok().filter(|list| !list.is_empty());
            format.push(preferred.unwrap_or_else(|| fields::USUAL.into()));
        }
        let style = Style::of(self.has("parsable"), self.has("parsable2"));
        let mut table =
            Table::new(fields::columns(&format.join(","))?, style, !self.has("noheader"));
        table.delimiter = self.last("delimiter").unwrap_or(table.delimiter);
        Ok(table)
    }
}
