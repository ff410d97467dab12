//! A listing's command line, its input variables and its help.

use std::ffi::OsString;
use std::io::{self, Write};

use super::{Column, Common, Shared};
use crate::slurm::failure::Outcome;
use crate::slurm::getopt::{self, Operands, Opt, usage_failure};
use crate::slurm::manual::Manual;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Help {
    Options,
    Usage,
    Codes,
    Names,
    States,
    Parsers,
    Version,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning<M> {
    Own(M),
    Shared(Shared),
    Help(Help),
}

/// Declares a command's own options, each as `"name" | "alias", letter, value => meaning, "help";`,
/// and adds those of every listing.
macro_rules! options {
    (@letter _) => { None };
    (@letter $letter:literal) => { Some($letter) };
    (@rows $($($long:literal)|+, $letter:tt, $takes:expr => $meaning:expr, $help:literal;)+) => {
        &[$($crate::slurm::getopt::Opt {
            long: &[$($long),+],
            short: options!(@letter $letter),
            takes: $takes,
            help: $help,
            meaning: $meaning,
        }),+]
    };
    ($($($long:literal)|+, $letter:tt, $takes:expr => $meaning:expr, $help:literal;)+) => {{
        use $crate::slurm::getopt::Takes::*;
        use $crate::slurm::table::{Help as H, Meaning as M, Shared as S};
        options! { @rows
            $($($long)|+, $letter, $takes => M::Own($meaning), $help;)+
            "all", b'a', Nothing => M::Shared(S::All), "Include hidden partitions";
            "hide", _, Nothing => M::Shared(S::Hide), "Leave out hidden partitions (the default)";
            "clusters" | "cluster", b'M', Value("NAME") => M::Shared(S::Clusters),
                "This cluster's name, or `all`";
            "format", b'o', Value("CODES") => M::Shared(S::Codes),
                "Columns, as %[.][WIDTH]CODE with any text between";
            "Format", b'O', Value("NAMES") => M::Shared(S::Names),
                "Columns, as NAME[:[.][WIDTH][SUFFIX]],...";
            "long", b'l', Nothing => M::Shared(S::Long), "More columns";
            "noheader", b'h', Nothing => M::Shared(S::NoHeader), "No headings";
            "sort", b'S', Value("CODES") => M::Shared(S::Sort),
                "Order by these codes; -CODE descends";
            "json", _, OptionalValue("PARSER") => M::Shared(S::Json),
                "Every field, as JSON; `list` names the parsers";
            "yaml", _, OptionalValue("PARSER") => M::Shared(S::Yaml), "The same, as YAML";
            "iterate", b'i', Value("SECONDS") => M::Shared(S::Iterate), "List again and again";
            "verbose", b'v', Nothing => M::Shared(S::Verbose), "Print the time above the listing";
            "federation", _, Nothing => M::Shared(S::Needless), "Needless: there is one cluster";
            "local", _, Nothing => M::Shared(S::Needless), "Needless: there is one cluster";
            "helpformat", _, Nothing => M::Help(H::Codes), "List the codes of --format and --sort";
            "helpFormat", _, Nothing => M::Help(H::Names), "List the names of --Format";
            "helpstate", _, Nothing => M::Help(H::States), "List the states of --states";
            "help", _, Nothing => M::Help(H::Options), "Print this help";
            "usage", _, Nothing => M::Help(H::Usage), "Print a line of help";
            "version", b'V', Nothing => M::Help(H::Version), "Print the version";
        }
    }};
}
pub(crate) use options;

pub struct Syntax<M: 'static> {
    pub command: &'static str,
    pub about: &'static str,
    pub options: &'static [Opt<Meaning<M>>],
    /// Each with the option that it stands for.
    pub variables: &'static [(&'static str, &'static str)],
    pub examples: &'static str,
}

pub struct Reading<M> {
    pub common: Common,
    /// Those from variables first, so that the command line overrides them.
    pub own: Vec<(M, Option<OsString>)>,
    /// Both `-o` and `-O` were given. The later one is in `common`.
    pub has_both_formats: bool,
    pub operands: Vec<OsString>,
    pub help: Option<Help>,
}

/// Looks an input variable up.
pub type Variables = fn(&str) -> Option<OsString>;

/// The process's own variables. An empty one counts as unset.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

impl<M: Copy + PartialEq> Syntax<M> {
    pub fn read(&self, arguments: &[OsString], variable: Variables) -> Outcome<Reading<M>> {
        let parsed = getopt::parse(self.options, arguments, Operands::Mixed);
        let parsed = parsed.map_err(|message| usage_failure(self.command, message))?;
        let has =
            |wanted| parsed.options.iter().any(|(opt, _)| opt.meaning == Meaning::Shared(wanted));
        let has_both_formats = has(Shared::Codes) && has(Shared::Names);
        let from_variables = self.variables.iter().filter_map(|(name, long)| {
            let value = variable(name)?;
            Some((self.options.iter().find(|option| option.name() == *long)?, Some(value)))
        });
        let (mut common, mut own, mut help) = (Common::default(), Vec::new(), None);
        for (option, value) in from_variables.chain(parsed.options) {
            match option.meaning {
                Meaning::Own(meaning) => own.push((meaning, value)),
                Meaning::Shared(Shared::Json | Shared::Yaml)
                    if value.as_ref().is_some_and(|it| it.eq_ignore_ascii_case("list")) =>
                {
                    help = Some(Help::Parsers);
                }
                Meaning::Shared(shared) => {
                    common.set(shared, value.unwrap_or_default().to_string_lossy().into())?;
                }
                Meaning::Help(wanted) => help = help.or(Some(wanted)),
            }
        }
        Ok(Reading { common, own, has_both_formats, operands: parsed.operands, help })
    }

    pub fn usage(&self) -> String {
        format!("Usage: {} [OPTION]...", self.command)
    }

    pub fn manual(&self) -> Manual {
        let introduction = format!("{}\n{}", self.usage(), self.about);
        Manual::with_variables(introduction, self.options, self.variables)
            .with_notes(|out| writeln!(out, "Examples:\n{}", self.examples))
    }

    pub fn write_help<R>(
        &self,
        out: &mut dyn Write,
        help: Help,
        table: &[Column<R>],
        mut states: impl Iterator<Item = &'static str>,
    ) -> io::Result<()> {
        match help {
            Help::Options => {
                writeln!(out, "{}\n{}\n", self.usage(), self.about)?;
                getopt::write_help(out, self.options)?;
                writeln!(out, "\nExamples:\n{}", self.examples)
            }
            Help::Usage => writeln!(out, "{} (--help lists them)", self.usage()),
            Help::Codes => {
                let mut coded = table.iter().filter_map(|column| Some((column.code?, column)));
                coded.try_for_each(|(code, column)| writeln!(out, "%{code}  {}", column.heading))
            }
            Help::Names => {
                let names = Vec::from_iter(table.iter().flat_map(|column| column.names.split('|')));
                names.chunks(4).try_for_each(|line| {
                    line.iter().try_for_each(|name| write!(out, "{name:20}"))?;
                    writeln!(out)
                })
            }
            Help::States => states.try_for_each(|state| writeln!(out, "{state}")),
            Help::Parsers => crate::slurm::json::write_parsers(out),
            Help::Version => writeln!(out, "{}", crate::VERSION_LINE),
        }
    }
}
