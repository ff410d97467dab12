//! The `Key=Value` words of an update, and the tables that read them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;

use skerry_model::{Megabytes, ParseError, Refusal, RefusalCode, Text, parse_number};

use crate::slurm::failure::{Failure, Line};
use crate::slurm::scontrol::absent;
use crate::slurm::scontrol::keyword::{self, Keyword};

/// From `Key+=Value` or `Key-=Value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Plus,
    Minus,
}

impl Sign {
    pub fn split(text: &str) -> (Option<Self>, &str) {
        match text.split_at_checked(1) {
            Some(("+", rest)) => (Some(Self::Plus), rest),
            Some(("-", rest)) => (Some(Self::Minus), rest),
            _ => (None, text),
        }
    }
}

pub struct Setting {
    /// As it was typed, for messages.
    pub word: String,
    pub key: String,
    pub sign: Option<Sign>,
    /// For a value that is parsed. Users' own text comes from `text`.
    pub value: String,
    pub text: Text,
}

impl Setting {
    pub fn new(word: &OsStr, key: &[u8], value: &[u8]) -> Self {
        let (key, sign) = match key {
            [key @ .., b'+'] => (key, Some(Sign::Plus)),
            [key @ .., b'-'] => (key, Some(Sign::Minus)),
            key => (key, None),
        };
        let lossy = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let word = lossy(word.as_bytes());
        Self { word, key: lossy(key), sign, value: lossy(value), text: value.into() }
    }

    /// None for a word without `=`.
    pub fn parse(word: &OsStr) -> Option<Self> {
        let mut halves = word.as_bytes().splitn(2, |&byte| byte == b'=');
        Some(Self::new(word, halves.next()?, halves.next()?))
    }

    pub fn number<T: FromStr>(&self) -> Result<T, Problem> {
        Ok(parse_number(&self.value)?)
    }

    /// Here Slurm takes no unit.
    pub fn megabytes(&self) -> Result<Megabytes, Problem> {
        self.number::<u64>()?;
        Ok(self.value.parse()?)
    }

    pub fn names(&self) -> Vec<String> {
        self.value.split(',').filter(|name| !name.is_empty()).map(String::from).collect()
    }

    /// Reads `YES` or `NO`, which may be cut short.
    pub fn yes_or_no(&self) -> Option<bool> {
        keyword::find(&[("y|es", true), ("n|o", false)], &self.value).map(|(_, answer)| *answer)
    }
}

/// Why a setting cannot be used.
#[derive(Debug)]
pub enum Problem {
    /// Reported as `Invalid KEY value`.
    Value(ParseError),
    /// Slurm leaves this value to its controller, so it is reported as a refusal.
    Refused(Refusal),
    Worded(Failure),
}

impl From<ParseError> for Problem {
    fn from(problem: ParseError) -> Self {
        Self::Value(problem)
    }
}

/// For `map_err`: a value that cannot be read is refused with this code.
pub fn refuse(code: RefusalCode) -> impl Fn(ParseError) -> Problem {
    move |problem| Problem::Refused(code.because(problem))
}

pub enum Reader<R> {
    Plain(fn(&mut R, &Setting) -> Result<(), Problem>),
    /// Takes `+=` and `-=` too.
    Signed(fn(&mut R, &Setting) -> Result<(), Problem>),
}

/// Each key's [`Keyword`], and how it changes a request.
pub type Keys<R> = &'static [(&'static str, Reader<R>)];

/// For the rows of a table of keys.
pub fn set<T>(field: &mut Option<T>, value: T) -> Result<(), Problem> {
    *field = Some(value);
    Ok(())
}

pub fn names<R>(keys: Keys<R>) -> Vec<String> {
    keys.iter().map(|(key, _)| Keyword(key).name()).collect()
}

/// Reads all of the settings or none. Slurm words a refusal and an unknown key differently for
/// each entity, so the caller does that.
pub fn read<R: Default>(
    keys: Keys<R>,
    settings: &[Setting],
    refused: impl Fn(Refusal) -> Failure,
    unknown: impl Fn(String) -> Failure,
) -> Result<R, Failure> {
    let mut request = R::default();
    for setting in settings {
        let Setting { word, value, .. } = setting;
        let Some((key, reader)) = keyword::find(keys, &setting.key) else {
            let failure = unknown(format!("Update of this parameter is not supported: {word}"));
            return Err(match absent::reason(&setting.key) {
                Some(reason) => failure.because(reason),
                None => failure
                    .because("--help lists the keys that can be changed")
                    .suggesting(&setting.key, names(keys)),
            });
        };
        let read = match reader {
            Reader::Plain(_) if setting.sign.is_some() => {
                return Err(Failure::error(format!("Option {word} does not accept [+|-]= syntax")));
            }
            Reader::Plain(read) | Reader::Signed(read) => read,
        };
        read(&mut request, setting).map_err(|problem| match problem {
            Problem::Value(cause) => {
                Failure::error(format!("Invalid {} value: {value}", key.name())).because(cause)
            }
            Problem::Refused(refusal) => refused(refusal),
            Problem::Worded(failure) => failure,
        })?;
    }
    Ok(request)
}

pub fn aborted(message: String) -> Failure {
    Failure::bare(message).and(Line::Bare("Request aborted".into()))
}
