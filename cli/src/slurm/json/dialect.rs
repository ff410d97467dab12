//! What `--json=PARSER` and `--yaml=PARSER` choose.

use std::io::{self, Write};

use serde_json::Value;

use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::getopt::Parsed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    Json,
    Yaml,
}

/// The versions of Slurm's data parser that 24.11 has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    V40 = 40,
    V41 = 41,
    V42 = 42,
}

impl Shape {
    const ALL: [Self; 3] = [Self::V42, Self::V41, Self::V40];

    fn name(self) -> String {
        format!("v0.0.{}", self as u8)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub(super) notation: Notation,
    pub(super) shape: Shape,
    /// `+complex`: numbers stand bare, and what is unset is null.
    is_complex: bool,
}

/// The answer to `--json=list`.
pub fn write_parsers(out: &mut dyn Write) -> io::Result<()> {
    Line::Bare("Possible data_parser plugins:".into()).print("");
    Shape::ALL.iter().try_for_each(|shape| writeln!(out, "data_parser/{}", shape.name()))
}

/// Whether `--json=list` or `--yaml=list` was given.
pub fn asks_for_parsers<M>(given: &Parsed<M>) -> bool {
    given.values("json").chain(given.values("yaml")).any(|it| it.eq_ignore_ascii_case("list"))
}

impl Dialect {
    pub const JSON: Self = Self { notation: Notation::Json, shape: Shape::V42, is_complex: false };

    /// Reads `[[data_parser/]VERSION][+FLAG]...`.
    pub fn read(notation: Notation, parser: &str) -> Outcome<Self> {
        let refusal =
            |cause: &str| Failure::error(format!("unknown data parser {parser}: {cause}"));
        let mut parts = parser.trim_start_matches("data_parser/").split('+');
        let shape = match parts.next().unwrap_or_default() {
            "" | "latest" => Some(Shape::V42),
            name => Shape::ALL.into_iter().find(|shape| shape.name() == name),
        };
        let shape = shape.ok_or_else(|| refusal("the versions are v0.0.40 to v0.0.42"))?;
        let mut is_complex = false;
        for flag in parts {
            match flag.to_ascii_lowercase().as_str() {
                "complex" => is_complex = true,
                // It skips checks of Slurm's own, and changes no output.
                "fast" => {}
                _ => return Err(refusal("the flags are +complex and +fast")),
            }
        }
        Ok(Self { notation, shape, is_complex })
    }

    /// By the last `--json` or `--yaml` of a command line.
    pub fn among<M>(given: &Parsed<M>) -> Outcome<Option<Self>> {
        let last = given.options.iter().rev().find_map(|(option, value)| match option.name() {
            "json" => Some((Notation::Json, value)),
            "yaml" => Some((Notation::Yaml, value)),
            _ => None,
        });
        last.map(|(notation, parser)| {
            Self::read(notation, &parser.as_deref().unwrap_or_default().to_string_lossy())
        })
        .transpose()
    }

    /// Likewise, for the commands whose documents have only the latest shape.
    pub fn latest_among<M>(given: &Parsed<M>) -> Outcome<Option<Self>> {
        Self::among(given)?.map(Self::only_latest).transpose()
    }

    fn only_latest(self) -> Outcome<Self> {
        match self.shape {
            Shape::V42 => Ok(self),
            older => Err(Failure::error(format!(
                "the data parser {} is not supported here; use v0.0.42",
                older.name()
            ))),
        }
    }

    pub(super) fn parser(self) -> String {
        format!(
            "data_parser/{}{}",
            self.shape.name(),
            if self.is_complex { "+complex" } else { "" }
        )
    }

    pub(super) fn spell(self, mut value: Value) -> Value {
        if self.is_complex {
            unwrap_numbers(&mut value);
        }
        value
    }
}

fn unwrap_numbers(value: &mut Value) {
    match value {
        Value::Object(fields) if fields.len() == 3 && fields.contains_key("infinite") => {
            *value = match (value["infinite"].as_bool(), value["set"].as_bool()) {
                (Some(true), _) => "Infinity".into(),
                (_, Some(true)) => value["number"].take(),
                _ => Value::Null,
            };
        }
        Value::Object(fields) => fields.values_mut().for_each(unwrap_numbers),
        Value::Array(items) => items.iter_mut().for_each(unwrap_numbers),
        Value::String(text) if text.is_empty() => *value = Value::Null,
        _ => {}
    }
}
