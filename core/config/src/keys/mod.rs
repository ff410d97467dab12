//! One table for each kind of line, which says of every key whether it is honoured, needless or
//! unsupported.

pub mod cgroup;
pub mod cluster;
pub mod companions;
mod enforcement;
pub mod gres;
mod health;
mod history;
mod hooks;
pub mod node;
mod options;
pub mod partition;
mod preemption;
pub mod priority;
pub mod topology;

use skerry_model::ParseError;

use crate::report::Report;
use crate::syntax::Pair;
use crate::values::{is_among, items};
use crate::{ConfigError, NoticeKind, Origin};

/// A row of a table whose honoured keys fill in a `T`.
pub struct Key<T: 'static> {
    /// Separated by spaces.
    names: &'static str,
    rule: Rule<T>,
    /// The values, separated by spaces, that ask for nothing and so make the key needless.
    idle_values: &'static str,
}

enum Rule<T: 'static> {
    Honour(fn(&mut T, &str) -> Outcome),
    Report(NoticeKind, &'static str),
    /// The value is a list of `name` or `name=value`, each with a row of its own.
    Options(&'static [Key<T>]),
    /// The value must be one of the rows' names.
    Choice(&'static [Key<T>]),
}

type Outcome = Result<(), Shortfall>;

enum Shortfall {
    Invalid(ParseError),
    /// The value was taken, but for the part that this describes.
    Partly(&'static str),
}

impl From<ParseError> for Shortfall {
    fn from(error: ParseError) -> Self {
        Self::Invalid(error)
    }
}

const fn row<T>(names: &'static str, rule: Rule<T>) -> Key<T> {
    Key { names, rule, idle_values: "" }
}

const fn honour<T>(names: &'static str, apply: fn(&mut T, &str) -> Outcome) -> Key<T> {
    row(names, Rule::Honour(apply))
}

const fn needless<T>(names: &'static str) -> Key<T> {
    row(names, Rule::Report(NoticeKind::Needless, ""))
}

const fn unsupported<T>(names: &'static str, consequence: &'static str) -> Key<T> {
    row(names, Rule::Report(NoticeKind::Unsupported, consequence))
}

/// Unsupported, and ignoring it would let people do what the site forbids.
const fn restricts<T>(names: &'static str, consequence: &'static str) -> Key<T> {
    row(names, Rule::Report(NoticeKind::Blocking, consequence))
}

const fn options<T>(names: &'static str, table: &'static [Key<T>]) -> Key<T> {
    row(names, Rule::Options(table))
}

const fn choice<T>(names: &'static str, table: &'static [Key<T>]) -> Key<T> {
    row(names, Rule::Choice(table))
}

impl<T> Key<T> {
    const fn unless(self, idle_values: &'static str) -> Self {
        Self { idle_values, ..self }
    }
}

fn put<V>(slot: &mut V, value: V) -> Outcome {
    *slot = value;
    Ok(())
}

fn rows<T>(table: &'static [Key<T>]) -> impl Iterator<Item = (&'static str, &'static Key<T>)> {
    table.iter().flat_map(|key| key.names.split_whitespace().map(move |name| (name, key)))
}

fn find<T>(table: &'static [Key<T>], name: &str) -> Option<(&'static str, &'static Key<T>)> {
    rows(table).find(|row| row.0.eq_ignore_ascii_case(name))
}

/// Whether a key for the whole cluster has any effect.
pub fn is_honoured(name: &str) -> bool {
    find(cluster::KEYS, name).is_some_and(|(_, key)| !matches!(key.rule, Rule::Report(..)))
}

/// The table's spelling of a key, if it has the key.
pub fn spelling<T>(table: &'static [Key<T>], name: &str) -> Option<&'static str> {
    find(table, name).map(|row| row.0)
}

fn describe_unknown<T>(table: &'static [Key<T>], name: &str) -> String {
    match skerry_model::did_you_mean(name, rows(table).map(|row| row.0)) {
        Some(suggestion) => format!("it is unknown; {suggestion}"),
        None => "it is unknown on this kind of line".into(),
    }
}

/// Honours or reports each pair.
pub fn apply<'a, T>(
    table: &'static [Key<T>],
    pairs: impl IntoIterator<Item = &'a Pair>,
    target: &mut T,
    report: &mut Report,
) -> Result<(), ConfigError> {
    pairs.into_iter().try_for_each(|Pair { key, value, origin }| {
        Application { target, report, origin }.look_up(table, "", key, Some(value))
    })
}

struct Application<'a, T> {
    target: &'a mut T,
    report: &'a mut Report,
    origin: &'a Origin,
}

impl<T> Application<'_, T> {
    /// `prefix` is `Key=` when `name` is one of that key's options, which may lack a value.
    fn look_up(
        &mut self,
        table: &'static [Key<T>],
        prefix: &str,
        name: &str,
        value: Option<&str>,
    ) -> Result<(), ConfigError> {
        let Some((name, key)) = find(table, name) else {
            let consequence = describe_unknown(table, name);
            return self.note(&format!("{prefix}{name}"), NoticeKind::Unsupported, &consequence);
        };
        let label = format!("{prefix}{name}");
        let is_idle = |value: &str| items(value).all(|item| is_among(item, key.idle_values));
        let text = value.unwrap_or_default();
        match key.rule {
            Rule::Honour(apply) => match apply(self.target, text) {
                Ok(()) => Ok(()),
                Err(Shortfall::Partly(what)) => self.note(&label, NoticeKind::Partial, what),
                Err(Shortfall::Invalid(why)) => Err(self.origin.error(format!("{label}: {why}"))),
            },
            _ if value.is_some_and(is_idle) => self.note(&label, NoticeKind::Needless, ""),
            Rule::Report(kind, consequence) => self.note(&label, kind, consequence),
            Rule::Options(table) => items(text).try_for_each(|item| {
                let (name, value) = item.split_once('=').unzip();
                self.look_up(table, &format!("{label}="), name.unwrap_or(item), value)
            }),
            Rule::Choice(table) if find(table, text).is_some() => {
                self.look_up(table, &format!("{label}="), text, None)
            }
            Rule::Choice(table) => {
                let names: Vec<_> = rows(table).map(|row| row.0).collect();
                let why = ParseError::new(text, format!("is none of {}", names.join(", ")));
                Err(self.origin.error(format!("{label}: {why}")))
            }
        }
    }

    fn note(&mut self, key: &str, kind: NoticeKind, consequence: &str) -> Result<(), ConfigError> {
        self.report.add(self.origin, key, kind, consequence);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn assert_distinct<T>(table: &'static [Key<T>]) {
        let mut seen = BTreeSet::new();
        for (name, key) in rows(table) {
            assert!(seen.insert(name.to_ascii_lowercase()), "{name} has two rows");
            if let Rule::Options(inner) | Rule::Choice(inner) = key.rule {
                assert_distinct(inner);
            }
        }
    }

    #[test]
    fn no_row_hides_another() {
        assert_distinct(cluster::KEYS);
        assert_distinct(node::KEYS);
        assert_distinct(partition::KEYS);
        assert_distinct(gres::KEYS);
        assert_distinct(cgroup::KEYS);
    }
}
