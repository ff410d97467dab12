//! The options that squeue and sinfo share, and the frame around their tables.

use std::io::{self, Write};
use std::time::Duration;

use skerry_model::parse_number;

use super::Format;
use crate::slurm::clusters;
use crate::slurm::display::time;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::json::{Dialect, Notation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shared {
    All,
    Hide,
    Clusters,
    Codes,
    Names,
    Iterate,
    Json,
    Long,
    NoHeader,
    Sort,
    Verbose,
    Yaml,
    /// It picks among things that no Skerry cluster has, such as the members of a federation.
    Needless,
}

#[derive(Clone, Debug, Default)]
pub struct Common {
    pub all: bool,
    pub clusters: Option<String>,
    /// Of `--json` or `--yaml`.
    pub dialect: Option<Dialect>,
    pub format: Option<Format>,
    pub iterate: Option<Duration>,
    pub long: bool,
    pub no_header: bool,
    pub sort: Option<String>,
    pub verbose: bool,
}

pub fn comma_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

impl Common {
    pub fn set(&mut self, option: Shared, value: String) -> Outcome<()> {
        match option {
            Shared::All => self.all = true,
            Shared::Hide => self.all = false,
            Shared::Clusters => self.clusters = Some(value),
            Shared::Codes => self.format = Some(Format::Codes(value)),
            Shared::Names => self.format = Some(Format::Names(value)),
            Shared::Iterate => {
                let seconds = parse_number(&value).ok().filter(|&seconds: &u32| seconds > 0);
                let refusal = || {
                    Failure::error(format!("--iterate={value}"))
                        .because("the pause is a number of seconds, from 1 up")
                };
                self.iterate = Some(Duration::from_secs(seconds.ok_or_else(refusal)?.into()));
            }
            Shared::Json => self.dialect = Some(Dialect::read(Notation::Json, &value)?),
            Shared::Long => self.long = true,
            Shared::NoHeader => self.no_header = true,
            Shared::Sort => self.sort = Some(value),
            Shared::Verbose => self.verbose = true,
            Shared::Yaml => self.dialect = Some(Dialect::read(Notation::Yaml, &value)?),
            Shared::Needless => {}
        }
        Ok(())
    }

    pub fn refuse_long_with_codes(&self) -> Outcome<()> {
        if self.long && matches!(self.format, Some(Format::Codes(_))) {
            let problem = "Options -o(--format) and -l(--long) are mutually exclusive. \
                           Please remove one and retry.";
            return Err(Failure::new(Line::Named(format!("fatal: {problem}"))));
        }
        Ok(())
    }

    /// `--clusters` may name this cluster, or `all`.
    pub fn check_clusters(&self, own: &str) -> Outcome<()> {
        clusters::check(self.clusters.as_deref().unwrap_or_default(), own)
    }

    /// The lines above the headings.
    pub fn write_preamble(&self, out: &mut dyn Write, cluster: &str) -> io::Result<()> {
        if self.no_header {
            return Ok(());
        }
        if self.long || self.verbose || self.iterate.is_some() {
            writeln!(out, "{}", time::banner(time::now()))?;
        }
        self.clusters.iter().try_for_each(|_| writeln!(out, "CLUSTER: {cluster}"))
    }

    /// Lists once or, with `--iterate`, until the command is stopped.
    pub fn repeat(
        &self,
        out: &mut dyn Write,
        mut list: impl FnMut(&mut dyn Write) -> Outcome<()>,
    ) -> Outcome {
        loop {
            list(out)?;
            let Some(pause) = self.iterate else { return Ok(0) };
            writeln!(out)?;
            out.flush()?;
            std::thread::sleep(pause);
        }
    }
}
