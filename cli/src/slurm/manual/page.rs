//! A command's manual page, in roff.

use super::Entry;
use crate::slurm::getopt::Takes;
use crate::slurm::{COMMANDS, Command};

impl Command {
    pub fn manual_page(&self, source: &str) -> String {
        let manual = (self.manual)();
        let (usage, about) = manual.introduction.split_once('\n').unwrap_or_default();
        let operands = usage.split_once(self.name).unwrap_or_default().1;
        let mut lines = vec![
            format!(".TH {} 1 \"\" \"{source}\"", self.name.to_uppercase()),
            format!(".SH NAME\n{} \\- {}", self.name, escape(self.summary)),
            format!(".SH SYNOPSIS\n.B {}\n{}", self.name, escape(operands.trim())),
            ".SH DESCRIPTION".into(),
        ];
        add_prose(&mut lines, about);
        lines.push(".SH OPTIONS\nA long option may be shortened while it stays unique.".into());
        for group in &manual.groups {
            if !group.title.is_empty() {
                lines.push(format!(".SS {}", escape(group.title)));
            }
            lines.extend(group.entries.iter().map(describe));
        }
        if !manual.notes.is_empty() {
            lines.push(".SH USAGE".into());
            add_prose(&mut lines, &manual.notes);
        }
        for list in &manual.lists {
            let (title, words) = (list.title.to_uppercase(), escape(&list.words.join(", ")));
            lines.push(format!(".SH {title}\n.nh\n.ad l\n{words}"));
        }
        if !manual.variables.is_empty() {
            let names = manual.variables.join(", ");
            lines.push(format!(".SH ENVIRONMENT\n.nh\n.ad l\nIt also reads {names}."));
        }
        let others = COMMANDS.iter().filter(|other| other.name != self.name);
        let others = String::from_iter(others.map(|other| format!(".BR {} (1),\n", other.name)));
        lines.push(format!(".SH SEE ALSO\n.nh\n.ad l\n{others}.BR skerry (1)\n"));
        lines.join("\n")
    }
}

fn describe(Entry { option, variables }: &Entry) -> String {
    let short = option.short.map(|letter| format!("-{}", char::from(letter)));
    let names = short.into_iter().chain(option.long.iter().map(|name| format!("--{name}")));
    let names = Vec::from_iter(names.map(|name| format!("\\fB{}\\fR", escape(&name)))).join(", ");
    let value = match option.takes {
        Takes::Nothing => String::new(),
        Takes::Value(name) => format!("=\\fI{}\\fR", escape(name)),
        Takes::OptionalValue(name) => format!("[=\\fI{}\\fR]", escape(name)),
    };
    let mut text = format!(".TP\n{names}{value}\n{}", escape(option.help));
    if !variables.is_empty() {
        text += &format!("\n.br\nAlso from {}", variables.join(", "));
    }
    text
}

/// Sentences are filled, and indented lines keep their columns.
fn add_prose(lines: &mut Vec<String>, text: &str) {
    let text = Vec::from_iter(text.trim().lines());
    let is_indented = |line: &str| line.starts_with(' ');
    let runs = text.chunk_by(|a, b| is_indented(a) == is_indented(b) && !a.is_empty());
    for (number, run) in runs.enumerate() {
        let body = Vec::from_iter(run.iter().map(|line| escape(line))).join("\n");
        match body.trim_end() {
            "" => {}
            body if is_indented(body) => lines.push(format!(".nf\n{body}\n.fi")),
            body if number == 0 => lines.push(body.into()),
            body => lines.push(format!(".PP\n{body}")),
        }
    }
}

/// Keeps a line from being read as a request, and its dashes and quotes fit to paste into a shell.
fn escape(line: &str) -> String {
    let line = line.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq");
    let line = line.replace('`', "\\(ga").replace('"', "\\(dq");
    if line.starts_with('.') { format!("\\&{line}") } else { line }
}
