//! The engine behind listings. A command has one table of columns, which serves `-o`, `-O`,
//! `--sort`, the headings and the help.

mod format;
mod layout;
mod listing;
mod sort;
mod syntax;

use std::cmp::Ordering;
use std::fmt;

pub use format::Format;
pub use layout::Layout;
pub use listing::{Common, Shared, comma_list};
pub use sort::{Host, Sort};
pub(crate) use syntax::options;
pub use syntax::{Help, Meaning, Syntax, Variables, variable};

/// What becomes of a value that is wider than its field. Slurm's columns differ in this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Cut,
    /// Right-justified, a duration stays whole, though a word in its place does not.
    Duration,
    /// Right-justified, a hostlist stays whole, though a `(reason)` in its place does not.
    Nodes,
    /// It is cut, but keeps the `*` at its end.
    Starred,
}

/// Whether rows that differ in a column may share a line, in a listing that merges them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    Never,
    /// The line shows their range, unless `--exact` keeps them apart.
    AsRange,
    /// The line shows their sum.
    AsSum,
}

pub struct Column<R> {
    /// For `-o` and `--sort`.
    pub code: Option<char>,
    /// For `-O`, with `|` before any other spellings.
    pub names: &'static str,
    pub heading: &'static str,
    pub write: fn(&R, &mut String) -> fmt::Result,
    /// None sorts by the text.
    pub order: Option<fn(&R, &R) -> Ordering>,
    pub fit: Fit,
    pub merge: Merge,
}

impl<R> Column<R> {
    fn is_named(&self, name: &str) -> bool {
        self.names.split('|').any(|known| known.eq_ignore_ascii_case(name))
    }

    /// Its code and its first name, as far as it has them.
    pub fn spelling(&self) -> String {
        let code = self.code.map(|code| format!("%{code} ")).unwrap_or_default();
        (code + self.names.split('|').next().unwrap_or_default()).trim_end().into()
    }

    pub fn names_in(table: &[Self]) -> impl Iterator<Item = &'static str> {
        table.iter().flat_map(|column| column.names.split('|'))
    }

    pub fn append(&self, row: &R, text: &mut String) {
        // A string takes whatever is written to it.
        (self.write)(row, text).ok();
    }

    pub fn text(&self, row: &R) -> String {
        let mut text = String::new();
        self.append(row, &mut text);
        text
    }
}

/// Declares a table. Each line reads `'code' "Name" "HEADING" [settings] => value, by sort key;`,
/// where `_` stands for no code, and the settings and the key may be left out.
macro_rules! columns {
    (@code _) => { None };
    (@code $code:literal) => { Some($code) };
    (@order $row:ident: $type:ty) => { None };
    (@order $row:ident: $type:ty, $key:expr) => {{
        fn key($row: &$type) -> impl Ord { $key }
        Some(|a, b| key(a).cmp(&key(b)))
    }};
    ($row:ident: $type:ty; $(
        $code:tt $names:literal $heading:literal $([$($setting:ident: $choice:expr),+])?
            => $value:expr $(, by $key:expr)?;
    )+) => {
        &[$($crate::slurm::table::Column {
            $($($setting: $choice,)+)?
            ..$crate::slurm::table::Column {
                code: columns!(@code $code),
                names: $names,
                heading: $heading,
                write: |#[allow(unused_variables)] $row: &$type, text| {
                    std::fmt::Write::write_fmt(text, format_args!("{}", $value))
                },
                order: columns!(@order $row: $type $(, $key)?),
                fit: $crate::slurm::table::Fit::Cut,
                merge: $crate::slurm::table::Merge::Never,
            }
        }),+]
    };
}
pub(crate) use columns;

#[cfg(test)]
mod tests;
