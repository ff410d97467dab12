//! A command's option table and help, in the form from which its manual page and its shell
//! completions are made. clap's generators would not do: they offer options where a script's name
//! belongs, and know nothing of input variables or refused options.

mod completion;
mod page;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use super::getopt::Opt;
use super::keyword::Keyword;

pub struct Entry {
    option: Opt<()>,
    /// The input variables that stand for it.
    variables: Vec<String>,
}

impl Entry {
    pub fn of<M>(option: &Opt<M>, variables: Vec<String>) -> Self {
        let Opt { long, short, takes, help, .. } = *option;
        Self { option: Opt { long, short, takes, help, meaning: () }, variables }
    }
}

pub struct Group {
    /// Empty for a command's only group.
    pub title: &'static str,
    pub entries: Vec<Entry>,
    /// Whether completion offers them.
    pub is_offered: bool,
}

pub struct Manual {
    /// The line that starts with `Usage:`, and the text under it.
    introduction: String,
    groups: Vec<Group>,
    /// What `--help` prints after the options.
    notes: String,
    /// What the first operand may be, where it is not a file.
    verbs: Vec<String>,
}

impl Manual {
    pub fn new<M>(introduction: impl Into<String>, options: &[Opt<M>]) -> Self {
        Self::with_variables(introduction, options, &[])
    }

    /// Each variable comes with the option that it stands for.
    pub fn with_variables<M>(
        introduction: impl Into<String>,
        options: &[Opt<M>],
        variables: &[(&str, &str)],
    ) -> Self {
        let entry = |option: &Opt<M>| {
            let own = variables.iter().filter(|(_, long)| *long == option.name());
            Entry::of(option, own.map(|(name, _)| name.to_string()).collect())
        };
        let entries = options.iter().filter(|option| !option.help.is_empty()).map(entry).collect();
        Self::grouped(introduction, vec![Group { title: "", entries, is_offered: true }])
    }

    pub fn grouped(introduction: impl Into<String>, mut groups: Vec<Group>) -> Self {
        groups.retain(|group| !group.entries.is_empty());
        Self { introduction: introduction.into(), groups, notes: String::new(), verbs: Vec::new() }
    }

    pub fn with_notes(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Self {
        let mut notes = Vec::new();
        // Writing to memory does not fail.
        write(&mut notes).ok();
        Self { notes: String::from_utf8_lossy(&notes).into(), ..self }
    }

    pub fn with_verbs(self, keywords: impl Iterator<Item = &'static str>) -> Self {
        Self { verbs: keywords.map(|keyword| Keyword(keyword).name()).collect(), ..self }
    }

    fn offered(&self) -> impl Iterator<Item = &Opt<()>> {
        let groups = self.groups.iter().filter(|group| group.is_offered);
        groups.flat_map(|group| &group.entries).map(|entry| &entry.option)
    }
}
