//! The `#PBS` and `#BSUB` lines of a script, turned into sbatch's options as Slurm turns them.

mod bsub;
mod pbs;
mod pbs_resources;
#[cfg(test)]
mod tests;

use std::ffi::{OsStr, OsString};

use super::script::Script;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::getopt::{self, Operands, Opt};
use crate::slurm::job_options::{Draft, End, Options};

/// Unlike `#SBATCH`, these count after commands too: until so many lines that do not start with `#`.
const MAX_OTHER_LINES: usize = 100;
const MAX_WARNINGS: usize = 10;

/// One thing that a directive says. Options go by their names in sbatch.
#[derive(Debug, PartialEq, Eq)]
enum Effect {
    /// None is for a flag.
    Set(&'static str, Option<OsString>),
    /// Joins the list that the option already has.
    Extend(&'static str, End, OsString),
    Umask(u32),
    /// For the user: what is not done, or is not done as the other scheduler would.
    Caveat(String),
}

impl Effect {
    fn set(option: &'static str, value: impl Into<OsString>) -> Self {
        Self::Set(option, Some(value.into()))
    }
}

/// What an option of the other scheduler comes to.
#[derive(Clone, Copy)]
enum Meaning {
    Same(&'static str),
    Worked(fn(&OsStr) -> Outcome<Vec<Effect>>),
    /// With what to write instead.
    Ignored(&'static str),
    /// It asks for what happens anyway.
    Needless,
}

struct Dialect {
    mark: &'static str,
    options: &'static [Opt<Meaning>],
    /// Rewrites the words that getopt could not read.
    respell: fn(&mut [OsString]),
}

/// A script that has both is read in the first.
const DIALECTS: [Dialect; 2] = [bsub::DIALECT, pbs::DIALECT];

/// The effects, each with its line's number.
#[derive(Default)]
pub struct Foreign(Vec<(usize, Effect)>);

impl Dialect {
    /// With the text after the mark.
    fn lines<'s>(&self, script: &'s Script) -> Vec<(usize, &'s [u8])> {
        let mut others = 0;
        let searched =
            (1..).zip(script.text.split(|&byte| byte == b'\n')).take_while(|(_, line)| {
                others += usize::from(!line.starts_with(b"#"));
                others <= MAX_OTHER_LINES
            });
        let marked = |(number, line): (usize, &'s [u8])| {
            Some((number, line.strip_prefix(self.mark.as_bytes())?))
        };
        searched.filter_map(marked).collect()
    }

    fn translate(&self, mut words: Vec<OsString>) -> Outcome<Vec<Effect>> {
        (self.respell)(&mut words);
        let given =
            getopt::parse(self.options, &words, Operands::EndOptions).map_err(|mistake| {
                mistake
                    .into_failure(Some(Line::error("Unrecognized command line parameter ?")))
                    .because(format!("--ignore-pbs passes over all {} lines", self.mark))
            })?;
        if let Some(stray) = given.operands.first() {
            return Err(Failure::error(format!("Invalid argument: {}", stray.display())).because(
                "a list takes no spaces, a value with spaces needs quotes, and a comment needs a #",
            ));
        }
        let mut effects = Vec::new();
        for (option, value) in given.options {
            match option.meaning {
                Meaning::Same(name) => effects.push(Effect::Set(name, value)),
                Meaning::Worked(work) => effects.extend(work(&value.unwrap_or_default())?),
                Meaning::Ignored(advice) => {
                    let letter = char::from(option.short.unwrap_or(b'?'));
                    let text = format!("{} -{letter} is ignored: {advice}", self.mark);
                    effects.push(Effect::Caveat(text));
                }
                Meaning::Needless => {}
            }
        }
        Ok(effects)
    }
}

impl Foreign {
    pub fn read(script: &Script) -> Outcome<Self> {
        let present = DIALECTS.iter().filter(|_| script.has_directives);
        let mut present =
            present.map(|it| (it, it.lines(script))).filter(|(_, lines)| !lines.is_empty());
        let Some((dialect, lines)) = present.next() else { return Ok(Self::default()) };
        let mut effects = Vec::new();
        for (number, text) in lines {
            let translated = dialect.translate(script.words(number, text)?);
            let translated = translated.map_err(|failure| script.blame(number, failure))?;
            effects.extend(translated.into_iter().map(|effect| (number, effect)));
        }
        for (other, lines) in present {
            let text = format!("{} lines are ignored beside {} lines", other.mark, dialect.mark);
            effects.extend(lines.first().map(|(number, _)| (*number, Effect::Caveat(text))));
        }
        Ok(Self(effects))
    }

    pub fn apply(&self, script: &Script, options: &Options, draft: &mut Draft) -> Outcome<()> {
        for (number, effect) in &self.0 {
            let applied = match effect {
                Effect::Set(name, value) => options.set(draft, name, value.as_deref()),
                Effect::Extend(name, end, item) => options.extend(draft, name, *end, item),
                Effect::Umask(mask) => {
                    draft.conduct.umask = Some(*mask);
                    Ok(())
                }
                Effect::Caveat(_) => Ok(()),
            };
            applied.map_err(|failure| script.blame(*number, failure))?;
        }
        Ok(())
    }

    /// Only for a person, since Slurm says nothing.
    pub fn warnings(&self, script: &Script) -> Vec<Line> {
        let caveats = self.0.iter().filter_map(|(number, effect)| match effect {
            Effect::Caveat(text) => {
                Some(Line::Cause(format!("warning: {}: {text}", script.place(*number))))
            }
            _ => None,
        });
        caveats.take(MAX_WARNINGS).collect()
    }
}
