//! The values that ask a question rather than describe a job.

use std::io::{self, Write};

use super::rule::Support;
use super::{Options, Words};
use crate::client::Client;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::getopt::Takes;

const HINTS: &str = "Application hint options:
  compute_bound    one thread on each core
  memory_bound     the same
  nomultithread    the same
  multithread      every thread of each core";

impl Options {
    /// Answers `--autocomplete`, `--gres=help` or `--hint=help`, with the status that Slurm gives.
    /// None if nothing was asked.
    pub fn answer(&self, line: &[Words<'_>], out: &mut dyn Write) -> Outcome<Option<u8>> {
        let given = |name| line.iter().rev().find_map(|words| words.last(name));
        let is = |name, word| given(name).is_some_and(|text| text.eq_ignore_ascii_case(word));
        if let Some(part) = given("autocomplete") {
            self.write_completions(&part.to_string_lossy(), out)?;
        } else if is("gres", "help") || is("gres", "list") {
            write_resource_kinds(out)?;
        } else if is("hint", "help") {
            writeln!(out, "{HINTS}")?;
            return Ok(Some(1));
        } else {
            return Ok(None);
        }
        Ok(Some(0))
    }

    /// The spellings that hold `part`, in the form that Slurm's script for bash reads.
    fn write_completions(&self, part: &str, out: &mut dyn Write) -> io::Result<()> {
        let usable =
            self.rows.iter().filter(|it| !matches!(it.meaning.support, Support::Unsupported));
        let letters = usable.clone().filter_map(|row| row.short).filter(|_| part == "-");
        letters.into_iter().try_for_each(|letter| writeln!(out, "-{}", char::from(letter)))?;
        for row in usable.filter(|row| format!("--{}", row.name()).contains(part)) {
            let endings: &[_] = match row.takes {
                Takes::Nothing => &[""],
                Takes::Value(_) => &["="],
                Takes::OptionalValue(_) => &["=", " "],
            };
            endings.iter().try_for_each(|ending| writeln!(out, "--{}{ending}", row.name()))?;
        }
        writeln!(out)
    }
}

fn write_resource_kinds(out: &mut dyn Write) -> Outcome<()> {
    let answer = Client::new().and_then(|mut client| client.settings());
    let answer = answer.map_err(|error| Failure::of_call(&error, |it| Line::error(it)))?;
    writeln!(out, "Valid gres options are:")?;
    let kinds = answer.settings.iter().filter(|setting| setting.key == "GresTypes");
    for kind in kinds.flat_map(|setting| setting.value.split(',')) {
        writeln!(out, "{kind}[[:type]:count]")?;
    }
    Ok(())
}
