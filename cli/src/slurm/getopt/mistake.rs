//! What is wrong with a command line, and what may have been meant.

use std::ffi::OsStr;

use super::Opt;
use crate::slurm::failure::{Failure, Line};

#[derive(Debug)]
pub struct Mistake {
    /// getopt's, without the command's name.
    pub(super) message: String,
    suggestion: Option<String>,
}

impl From<String> for Mistake {
    fn from(message: String) -> Self {
        Self { message, suggestion: None }
    }
}

impl Mistake {
    pub(super) fn unknown_name<M>(table: &[Opt<M>], name: &str, word: &OsStr) -> Self {
        let message = format!("unrecognized option '{}'", word.display());
        Self { message, suggestion: suggest_long(table, name) }
    }

    /// The letters may be a long option with one dash, or this one may be in the wrong case.
    pub(super) fn unknown_letter<M>(table: &[Opt<M>], letter: u8, letters: &[u8]) -> Self {
        let letters = String::from_utf8_lossy(letters);
        let as_long = suggest_long(table, letters.split('=').next().unwrap_or_default());
        let in_other_case = table.iter().find_map(|option| {
            let short = option.short.filter(|short| short.eq_ignore_ascii_case(&letter))?;
            Some(format!("did you mean -{} (--{})?", char::from(short), option.name()))
        });
        let message = format!("invalid option -- '{}'", letter.escape_ascii());
        Self { message, suggestion: as_long.or(in_other_case) }
    }

    /// The message, then what Slurm's command adds to it, then the suggestion.
    pub fn into_failure(self, advice: Option<Line>) -> Failure {
        let after = advice.into_iter().chain(self.suggestion.map(Line::Cause));
        after.fold(Failure::new(Line::Named(self.message)), Failure::and)
    }
}

fn suggest_long<M>(table: &[Opt<M>], typed: &str) -> Option<String> {
    let names = table.iter().flat_map(|option| option.long);
    skerry_model::did_you_mean(typed, names.map(|name| format!("--{name}")))
}
