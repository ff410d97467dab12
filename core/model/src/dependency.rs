//! The conditions of `--dependency`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::limits::MAX_DEPENDENCIES;
use crate::parse::{words, write_joined};
use crate::{IndexSet, JobId, ParseError, parse_number};

words! {
    DependencyKind, "a kind of dependency" {
        /// The other job has started or been cancelled.
        After = "after",
        AfterAny = "afterany",
        AfterOk = "afterok",
        AfterNotOk = "afternotok",
        /// The other array's task of the same index has succeeded.
        AfterCorr = "aftercorr",
        /// Every earlier job of this user and name has ended.
        Singleton = "singleton",
    }
}

/// One condition that is not met yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependency {
    pub kind: DependencyKind,
    /// The job waited for. Unused by `singleton`.
    pub job: JobId,
    /// One task of that array.
    pub task: Option<u32>,
    /// The job is an array, and all its tasks count.
    pub whole_array: bool,
    /// From `after:7+10`.
    pub delay_minutes: u32,
    /// It can never be met.
    pub failed: bool,
}

/// A job's unmet conditions. Prints as Slurm's listings do: `afterok:1(unfulfilled)`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dependencies {
    pub items: Vec<Dependency>,
    /// Joined by `?`: one is enough.
    pub any: bool,
}

impl Dependencies {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn is_hopeless(&self) -> bool {
        let failed = self.items.iter().filter(|item| item.failed).count();
        failed > 0 && (!self.any || failed == self.items.len())
    }
}

/// People paste back what a listing printed.
fn without_status(text: &str) -> &str {
    text.trim_end_matches("(unfulfilled)").trim_end_matches("(failed)")
}

fn parse_target(kind: DependencyKind, text: &str) -> Result<Dependency, ParseError> {
    let text = without_status(text);
    let (target, delay) = text.split_once('+').unwrap_or((text, "0"));
    let (job, task) = target.split_once('_').unwrap_or((target, "*"));
    Ok(Dependency {
        kind,
        job: job.parse()?,
        task: (task != "*").then(|| parse_number(task)).transpose()?,
        whole_array: false,
        delay_minutes: parse_number(delay)?,
        failed: false,
    })
}

/// Reads one target, or several tasks of an array, as in `7_[1-3]`.
fn parse_targets(kind: DependencyKind, text: &str) -> Result<Vec<Dependency>, ParseError> {
    let Some((job, tasks)) = text.strip_suffix(']').and_then(|text| text.split_once("_[")) else {
        return Ok(vec![parse_target(kind, text)?]);
    };
    let (whole, tasks) = (parse_target(kind, job)?, tasks.parse::<IndexSet>()?);
    let each = tasks
        .iter()
        .take(MAX_DEPENDENCIES + 1)
        .map(|task| Dependency { task: Some(task), ..whole.clone() });
    Ok(each.collect())
}

impl FromStr for Dependencies {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut in_brackets = false;
        let separates = move |character: char| {
            in_brackets = (in_brackets || character == '[') && character != ']';
            !in_brackets && matches!(character, ',' | '?')
        };
        let any = text.contains('?');
        if any && text.matches(separates).any(|separator| separator == ",") {
            return Err(ParseError::new(text, "mixes ',' and '?'"));
        }
        let mut items = Vec::new();
        // A bare id continues the kind before it, as in `afterok:1,2`.
        let mut kind = DependencyKind::AfterAny;
        for clause in text.split(separates).filter(|_| !text.is_empty() && text != "0") {
            let (word, targets) = match clause.split_once(':') {
                _ if clause.starts_with(|c: char| c.is_ascii_digit()) => (kind.word(), clause),
                Some(parts) => parts,
                None => (without_status(clause), ""),
            };
            // No job has a burst buffer, whose stage-out would follow its end.
            let is_staging = word.eq_ignore_ascii_case("afterburstbuffer");
            match if is_staging { DependencyKind::AfterAny } else { word.parse()? } {
                DependencyKind::Singleton if targets.is_empty() => {
                    items.push(parse_target(DependencyKind::Singleton, "0")?);
                }
                DependencyKind::Singleton => {
                    return Err(ParseError::new(clause, "takes no job id"));
                }
                _ if targets.is_empty() => return Err(ParseError::new(clause, "lacks a job id")),
                named => {
                    kind = named;
                    for target in targets.split(':') {
                        if items.len() > MAX_DEPENDENCIES {
                            break;
                        }
                        items.extend(parse_targets(kind, target)?);
                    }
                }
            }
            if items.len() > MAX_DEPENDENCIES {
                let problem = format!("has more than the limit of {MAX_DEPENDENCIES} dependencies");
                return Err(ParseError::new(text, problem));
            }
        }
        let mut seen = BTreeSet::new();
        items.retain(|item| seen.insert((item.kind, item.job, item.task, item.delay_minutes)));
        Ok(Self { any: any && items.len() > 1, items })
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        match self.task {
            _ if self.kind == DependencyKind::Singleton => {}
            Some(task) => write!(f, ":{}_{task}", self.job)?,
            None if self.whole_array => write!(f, ":{}_*", self.job)?,
            None => write!(f, ":{}", self.job)?,
        }
        if self.delay_minutes > 0 {
            write!(f, "+{}", self.delay_minutes)?;
        }
        f.write_str(if self.failed { "(failed)" } else { "(unfulfilled)" })
    }
}

impl fmt::Display for Dependencies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_joined(f, &self.items, if self.any { "?" } else { "," })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_id_becomes_a_condition_of_its_own() {
        for (given, printed) in [
            ("2", "afterany:2(unfulfilled)"),
            ("afterok:1:2_3", "afterok:1(unfulfilled),afterok:2_3(unfulfilled)"),
            ("afterok:1,2", "afterok:1(unfulfilled),afterok:2(unfulfilled)"),
            ("after:1+5?singleton", "after:1+5(unfulfilled)?singleton(unfulfilled)"),
            ("afterok:1_[2,4]:1_2", "afterok:1_2(unfulfilled),afterok:1_4(unfulfilled)"),
            ("", ""),
        ] {
            assert_eq!(given.parse::<Dependencies>().unwrap().to_string(), printed);
        }
        for bad in
            ["afterok:", "afterok", "afterlunch:5", "afterok:1,afterok:2?after:3", "singleton:1"]
        {
            assert!(bad.parse::<Dependencies>().is_err(), "{bad}");
        }
    }
}
