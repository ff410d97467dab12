//! `--json` and `--yaml`. Objects are built in the shape of Slurm 24.11's `data_parser/v0.0.42`.

mod dialect;
mod job;
mod node;
mod older;
mod partition;
mod reservation;
mod step;
#[cfg(test)]
mod tests;
pub mod value;
mod yaml;

use std::cell::RefCell;
use std::ffi::OsString;
use std::io::{self, Write};

use nix::unistd::{Gid, Group, Uid};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;
use skerry_model::Text;

pub use dialect::{Dialect, Notation, asks_for_parsers, write_parsers};
pub use job::{Jobs, exit_code};
pub use node::node;
pub use partition::partition;
pub use reservation::reservation;
pub use step::step;
pub(crate) use value::object;
pub use value::{infinite, moment, number, text};

use super::display::{time, user_name};

/// What a document lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Jobs,
    JobStates,
    History,
    Steps,
    Nodes,
    Partitions,
    Sinfo,
    Licenses,
    Reservations,
    Pings,
    Pids,
    LocalSteps,
}

impl Subject {
    /// The list's key, and those of the moments that follow it.
    fn keys(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Jobs => ("jobs", &["last_backfill", "last_update"]),
            Self::JobStates | Self::History => ("jobs", &[]),
            Self::Steps => ("steps", &["last_update"]),
            Self::Nodes => ("nodes", &["last_update"]),
            Self::Partitions => ("partitions", &["last_update"]),
            Self::Sinfo => ("sinfo", &[]),
            Self::Licenses => ("licenses", &["last_update"]),
            Self::Reservations => ("reservations", &["last_update"]),
            Self::Pings => ("pings", &[]),
            Self::Pids => ("pids", &[]),
            Self::LocalSteps => ("steps", &[]),
        }
    }
}

fn meta(dialect: Dialect, cluster: &str) -> Value {
    let group = Group::from_gid(Gid::current()).ok().flatten().map(|group| group.name);
    let command = std::env::args_os().map(|word: OsString| text(&word.into()));
    object! {
        "plugin": object! {
            "type": "",
            "name": "",
            "data_parser": dialect.parser(),
            "accounting_storage": "",
        },
        "client": object! {
            "source": "",
            "user": user_name(skerry_model::Uid(Uid::current().as_raw())),
            "group": group.unwrap_or_default(),
        },
        "command": Value::from_iter(command),
        "slurm": object! {
            "version": object! { "major": "24", "micro": "5", "minor": "11" },
            "release": "24.11.5",
            "cluster": cluster,
        },
    }
}

/// A list whose items are built one at a time, as they are written.
struct Streamed<I>(RefCell<I>);

impl<I: Iterator<Item = Value>> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&mut *self.0.borrow_mut())
    }
}

/// Escapes the characters that JSON allows in strings and that could still drive a terminal.
struct Harmless<'a>(&'a mut dyn Write);

impl Write for Harmless<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|&byte| byte < 0x7f) {
            return self.0.write(bytes);
        }
        // serde_json never splits a character between writes.
        for character in String::from_utf8_lossy(bytes).chars() {
            match Text::is_unsafe(character) {
                true => write!(self.0, "\\u{:04x}", u32::from(character))?,
                false => write!(self.0, "{character}")?,
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Dialect {
    /// Writes the items in Slurm's envelope.
    pub fn write(
        self,
        out: &mut dyn Write,
        subject: Subject,
        cluster: &str,
        items: impl IntoIterator<Item = Value>,
    ) -> io::Result<()> {
        let (key, moments) = subject.keys();
        let items =
            items.into_iter().map(|item| self.spell(older::reshape(item, subject, self.shape)));
        let rest = self.trailer(moments, cluster);
        match self.notation {
            Notation::Json => write_json(out, key, &Streamed(RefCell::new(items)), &rest),
            Notation::Yaml => yaml::write(out, |document| document.list(key, items), &rest),
        }
    }

    /// For a document whose content is built at once.
    pub fn write_object(
        self,
        out: &mut dyn Write,
        key: &str,
        cluster: &str,
        object: Value,
    ) -> io::Result<()> {
        let (object, rest) = (self.spell(object), self.trailer(&[], cluster));
        match self.notation {
            Notation::Json => write_json(out, key, &object, &rest),
            Notation::Yaml => yaml::write(out, |document| document.entry(key, &object), &rest),
        }
    }

    /// The entries that follow the content.
    fn trailer(self, moments: &[&'static str], cluster: &str) -> Vec<(&'static str, Value)> {
        let moments = moments.iter().map(|&key| (key, moment(Some(time::now()))));
        let troubles = ["errors", "warnings"].map(|key| (key, value::empty_list()));
        let all = moments.chain([("meta", meta(self, cluster))]).chain(troubles);
        all.map(|(key, value)| (key, self.spell(value))).collect()
    }
}

fn write_json(
    out: &mut dyn Write,
    key: &str,
    content: &impl Serialize,
    rest: &[(&str, Value)],
) -> io::Result<()> {
    let mut serializer = serde_json::Serializer::pretty(Harmless(out));
    let mut document = serializer.serialize_map(None)?;
    document.serialize_entry(key, content)?;
    rest.iter().try_for_each(|(key, value)| document.serialize_entry(key, value))?;
    document.end()?;
    writeln!(out)
}
