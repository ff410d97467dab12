//! The table that Slurm's accounting commands print: fields chosen by `NAME%WIDTH`, under a line of
//! dashes or between bars. What a field holds is each command's own business.

#[cfg(test)]
mod tests;
mod units;

use std::io::{self, Write};

use skerry_model::{Text, parse_number};

use super::table::comma_list;
pub use units::Units;

const BAR: &str = "|";

/// One row of a command's table of fields.
pub struct Field<C> {
    pub name: &'static str,
    pub heading: &'static str,
    /// Negative justifies to the left.
    pub width: i16,
    pub content: C,
    may_be_cut: bool,
}

pub const fn field<C>(name: &'static str, width: i16, content: C) -> Field<C> {
    headed(name, name, width, content)
}

/// A number or a length of time, which overruns its column rather than lose digits.
pub const fn uncut<C>(name: &'static str, width: i16, content: C) -> Field<C> {
    Field { name, heading: name, width, content, may_be_cut: false }
}

/// A field whose heading is not its name.
pub const fn headed<C>(
    name: &'static str,
    heading: &'static str,
    width: i16,
    content: C,
) -> Field<C> {
    Field { name, heading, width, content, may_be_cut: true }
}

/// The answer to `--helpformat`.
pub fn write_names<C>(out: &mut dyn Write, fields: &[Field<C>]) -> io::Result<()> {
    fields.chunks(4).try_for_each(|fields| {
        let names = Vec::from_iter(fields.iter().map(|field| format!("{:19}", field.name)));
        writeln!(out, "{}", names.join(" "))
    })
}

pub struct Column<C: 'static> {
    pub field: &'static Field<C>,
    /// Negative justifies to the left.
    pub width: i16,
}

impl<C> Column<C> {
    /// Reads `NAME[%[-]WIDTH]` in any letter case. The start of a name is enough: unless it is a
    /// whole name, it means the first field that fits.
    pub fn read(fields: &'static [Field<C>], text: &str) -> Option<Self> {
        let (name, width) = text.split_once('%').map_or((text, None), |(a, b)| (a, Some(b)));
        let name = Some(name.to_ascii_lowercase()).filter(|name| !name.is_empty())?;
        let exact = fields.iter().find(|field| field.name.eq_ignore_ascii_case(&name));
        let field = exact.or_else(|| {
            fields.iter().find(|field| field.name.to_ascii_lowercase().starts_with(&name))
        })?;
        let width = match width.map(|width| (width.strip_prefix('-'), width)) {
            Some((Some(digits), _)) => -parse_number::<i16>(digits).ok()?,
            None | Some((None, "")) => 0,
            Some((None, digits)) => parse_number(digits).ok()?,
        };
        Some(Self { field, width: if width == 0 { field.width } else { width } })
    }

    /// Reads a list with commas. An error is the item that names no field.
    pub fn read_all<'a>(fields: &'static [Field<C>], list: &'a str) -> Result<Vec<Self>, &'a str> {
        comma_list(list).map(|item| Self::read(fields, item).ok_or(item)).collect()
    }

    fn size(&self) -> usize {
        self.width.unsigned_abs().into()
    }

    /// What is too long is cut, and ends in `+`.
    fn fitted(&self, text: &str) -> String {
        let size = self.size();
        match self.field.may_be_cut && text.chars().count() > size {
            true => text.chars().take(size.saturating_sub(1)).chain(['+']).collect(),
            false if self.width < 0 => format!("{text:size$}"),
            false => format!("{text:>size$}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Aligned,
    /// `-p`: the delimiter follows each field.
    Terminated,
    /// `-P`: the delimiter stands between fields.
    Separated,
}

impl Style {
    pub fn of(parsable: bool, parsable2: bool) -> Self {
        match (parsable, parsable2) {
            (_, true) => Self::Separated,
            (true, false) => Self::Terminated,
            (false, false) => Self::Aligned,
        }
    }
}

pub struct Table<C: 'static> {
    pub columns: Vec<Column<C>>,
    pub style: Style,
    pub has_heading: bool,
    pub delimiter: String,
}

impl<C> Table<C> {
    pub fn new(columns: Vec<Column<C>>, style: Style, has_heading: bool) -> Self {
        Self { columns, style, has_heading, delimiter: BAR.into() }
    }

    pub fn write_heading(&self, out: &mut dyn Write) -> io::Result<()> {
        if !self.has_heading {
            return Ok(());
        }
        let heading = |column: &Column<C>| column.field.heading.chars();
        if self.style != Style::Aligned {
            return self.write_line(out, |column| heading(column).collect());
        }
        self.write_line(out, |column| heading(column).take(column.size()).collect())?;
        self.write_line(out, |column| "-".repeat(column.size()))
    }

    /// No cell can forge a row or, between bars, a column.
    pub fn write_row(&self, out: &mut dyn Write, text: impl Fn(&C) -> String) -> io::Result<()> {
        self.write_line(out, |column| {
            let mut cell = text(&column.field.content);
            if cell.contains(Text::is_unsafe) {
                cell = Text::from(cell).to_string();
            }
            if self.delimiter == BAR { self.without_delimiter(cell) } else { cell }
        })
    }

    /// Writes the delimiter within a cell as an escape, such as `\x7c`. Under a delimiter of the
    /// caller's choice this is for users' text only, since Slurm's own values hold commas and spaces.
    pub fn without_delimiter(&self, cell: String) -> String {
        let delimiter = self.delimiter.as_str();
        if self.style == Style::Aligned || delimiter.is_empty() || !cell.contains(delimiter) {
            return cell;
        }
        let escape = String::from_iter(delimiter.bytes().map(|byte| format!("\\x{byte:02x}")));
        cell.replace(delimiter, &escape)
    }

    fn write_line(
        &self,
        out: &mut dyn Write,
        text: impl Fn(&Column<C>) -> String,
    ) -> io::Result<()> {
        let cells = self.columns.iter().map(|column| match self.style {
            Style::Aligned => column.fitted(&text(column)),
            Style::Terminated | Style::Separated => text(column),
        });
        let (cells, delimiter) = (Vec::from_iter(cells), &self.delimiter);
        match self.style {
            Style::Aligned => writeln!(out, "{} ", cells.join(" ")),
            Style::Terminated => writeln!(out, "{}{delimiter}", cells.join(delimiter)),
            Style::Separated => writeln!(out, "{}", cells.join(delimiter)),
        }
    }
}
