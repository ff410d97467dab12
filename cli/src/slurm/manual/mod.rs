//! A command's option table and help, in the form from which its manual page, its shell
//! completions and its part of the compatibility page are made. clap's generators would not do: they
//! offer options where a script's name belongs, and know nothing of variables or refused options.

mod compatibility;
mod completion;
mod page;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use super::getopt::Opt;
use super::keyword::Keyword;
pub use compatibility::compatibility_tables;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Honoured,
    /// Accepted, since Skerry behaves so anyway.
    Needless,
    /// Refused by name.
    Unsupported,
}

impl Standing {
    const ALL: [Self; 3] = [Self::Honoured, Self::Needless, Self::Unsupported];

    /// What a row's help says of it by its first words, and the rest of the help.
    fn told_by(help: &'static str) -> (Self, &'static str) {
        let marks = [(Self::Needless, "Needless: "), (Self::Unsupported, "Not supported: ")];
        let marked = marks.into_iter().find_map(|(it, mark)| Some((it, help.strip_prefix(mark)?)));
        marked.unwrap_or((Self::Honoured, help))
    }
}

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
    /// Empty for the only group of options that are honoured.
    pub title: &'static str,
    pub entries: Vec<Entry>,
    pub standing: Standing,
}

impl Group {
    pub fn of(standing: Standing, entries: Vec<Entry>) -> Self {
        let title = match standing {
            Standing::Honoured => "",
            Standing::Needless => "Accepted, and needless here",
            Standing::Unsupported => "Not supported",
        };
        Self { title, entries, standing }
    }
}

/// Words that a command knows besides its options, such as the fields of a format.
struct List {
    title: String,
    words: Vec<String>,
}

#[derive(Default)]
pub struct Manual {
    /// The line that starts with `Usage:`, and the text under it.
    introduction: String,
    groups: Vec<Group>,
    /// What `--help` prints after the options.
    notes: String,
    /// What the first operand may be, where it is not a file.
    verbs: Vec<String>,
    /// The input variables that no entry has.
    variables: Vec<String>,
    lists: Vec<List>,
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
        let entry = |option: &Opt<M>, wanted| {
            let (standing, help) = Standing::told_by(option.help);
            let own = variables.iter().filter(|(_, long)| *long == option.name());
            let mut entry = Entry::of(option, own.map(|(name, _)| name.to_string()).collect());
            entry.option.help = help;
            (standing == wanted && !help.is_empty()).then_some(entry)
        };
        let group = |it| Group::of(it, options.iter().filter_map(|row| entry(row, it)).collect());
        Self::grouped(introduction, Standing::ALL.map(group).into())
    }

    pub fn grouped(introduction: impl Into<String>, mut groups: Vec<Group>) -> Self {
        groups.retain(|group| !group.entries.is_empty());
        Self { introduction: introduction.into(), groups, ..Self::default() }
    }

    pub fn with_notes(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Self {
        let mut notes = Vec::new();
        // Writing to memory does not fail.
        write(&mut notes).ok();
        Self { notes: String::from_utf8_lossy(&notes).into(), ..self }
    }

    pub fn with_verbs(self, keywords: impl Iterator<Item = &'static str>) -> Self {
        let verbs = Vec::from_iter(keywords.map(|keyword| Keyword(keyword).name()));
        Self { verbs: verbs.clone(), ..self }.with_list("Commands", verbs)
    }

    /// Adds input variables.
    pub fn reading(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.variables.extend(names.into_iter().map(Into::into));
        self
    }

    pub fn with_list(
        mut self,
        title: impl Into<String>,
        words: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let words = Vec::from_iter(words.into_iter().map(Into::into));
        self.lists.extend((!words.is_empty()).then(|| List { title: title.into(), words }));
        self
    }

    fn entries(&self, standing: Standing) -> impl Iterator<Item = &Entry> {
        let groups = self.groups.iter().filter(move |group| group.standing == standing);
        groups.flat_map(|group| &group.entries)
    }

    fn offered(&self) -> impl Iterator<Item = &Opt<()>> {
        self.entries(Standing::Honoured).map(|entry| &entry.option)
    }
}
