//! The `#SBATCH` lines of a script: those that count, and those that only look as if they did.

use super::script::Script;
use super::words::{characters, is_blank};
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::job_options::{Draft, Options, Source, USAGE_STATUS, check_component_count};

const MARK: &[u8] = b"#SBATCH";
/// Slurm still reads its former mark, with a complaint.
const OLD_MARK: &[u8] = b"#SLURM";
const FOREIGN_MARKS: [&str; 2] = ["#PBS", "#BSUB"];
const MAX_WARNINGS: usize = 10;

/// Lines are known by their numbers, from 1.
pub struct Header<'s> {
    script: &'s Script,
    /// With the text after the mark.
    directives: Vec<(usize, &'s [u8])>,
    first_command: Option<usize>,
    ignored: Vec<usize>,
    /// The first directive for another scheduler that does not start its line.
    indented_foreign: Option<(usize, &'static str)>,
    has_old_mark: bool,
}

/// Splits off a line's leading blanks.
fn split_indent(line: &[u8]) -> (&[u8], &[u8]) {
    line.split_at(
        characters(line).take_while(|(c, _)| is_blank(*c)).map(|(_, bytes)| bytes.len()).sum(),
    )
}

/// What follows the mark, if that is an option rather than the prose of a comment.
fn options_after<'l>(mark: &[u8], line: &'l [u8]) -> Option<&'l [u8]> {
    let is_option =
        |text: &[u8]| text.first().is_some_and(|&byte| byte == b'-' || !byte.is_ascii());
    line.strip_prefix(mark).filter(|rest| is_option(split_indent(rest).1))
}

/// The word that will end the here-document which this line of shell begins.
fn here_document_end(line: &[u8]) -> Option<&[u8]> {
    let rest = &line[line.windows(2).position(|pair| pair == b"<<")? + 2..];
    let word = &rest[rest.iter().position(|byte| !b"- \t'\"\\".contains(byte))?..];
    let end = word.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_').next()?;
    end.first().is_some_and(|first| !first.is_ascii_digit()).then_some(end)
}

pub fn scan(script: &Script) -> Outcome<Header<'_>> {
    let mut header = Header {
        script,
        directives: Vec::new(),
        first_command: None,
        ignored: Vec::new(),
        indented_foreign: None,
        has_old_mark: false,
    };
    if script.has_directives {
        let mut lines = (1..).zip(script.text.split(|&byte| byte == b'\n')).skip(1).peekable();
        while let Some((number, line)) =
            lines.next_if(|(_, line)| matches!(split_indent(line).1, [] | [b'#', ..]))
        {
            header.read_leading_line(number, line);
        }
        header.check_indents()?;
        header.first_command = lines.peek().map(|(number, _)| *number);
        header.find_late_directives(lines);
    }
    Ok(header)
}

impl<'s> Header<'s> {
    fn read_leading_line(&mut self, number: usize, line: &'s [u8]) {
        if let Some(rest) = line.strip_prefix(MARK) {
            self.directives.push((number, rest));
        } else if let Some(rest) = options_after(OLD_MARK, line) {
            self.directives.push((number, rest));
            self.has_old_mark = true;
        } else if options_after(MARK, split_indent(line).1).is_some() {
            self.ignored.push(number);
        } else if let Some(mark) = FOREIGN_MARKS.into_iter().find(|mark| {
            !line.starts_with(b"#")
                && options_after(mark.as_bytes(), split_indent(line).1).is_some()
        }) {
            self.indented_foreign.get_or_insert((number, mark));
        }
    }

    /// To a shell, and to Slurm, a line that starts with an invisible character is a command.
    fn check_indents(&self) -> Outcome<()> {
        let last = self.directives.last().map(|(number, _)| number).max(self.ignored.last());
        let lines = self.script.text.split(|&byte| byte == b'\n').take(last.copied().unwrap_or(0));
        for (number, line) in (1..).zip(lines) {
            if let Some((invisible, _)) =
                characters(split_indent(line).0).find(|(c, _)| !c.is_ascii())
            {
                let problem = format!(
                    "starts with the invisible character U+{:04X}: delete it",
                    u32::from(invisible)
                );
                return Err(self.script.refuse(number, &problem));
            }
        }
        Ok(())
    }

    /// Passes over the scripts that this one writes or submits.
    fn find_late_directives(&mut self, mut lines: impl Iterator<Item = (usize, &'s [u8])>) {
        while let Some((number, line)) = lines.next() {
            let text = split_indent(line).1;
            if options_after(MARK, text).is_some() {
                self.ignored.push(number);
            } else if let Some(end) = here_document_end(text).filter(|_| !text.starts_with(b"#")) {
                lines.find(|(_, line)| line.trim_ascii() == end);
            } else if text.windows(3).any(|start| start == b"#!/") {
                // A script in a string, whose end cannot be told without knowing the language.
                return;
            }
        }
    }

    /// One draft for each component. `#SBATCH hetjob` begins the next, from `fresh`.
    pub fn read(&self, options: &Options, fresh: impl Fn() -> Draft) -> Outcome<Vec<Draft>> {
        let (mut drafts, mut draft) = (Vec::new(), fresh());
        for &(number, text) in &self.directives {
            let words = self.script.words(number, text)?;
            let mut words = words.as_slice();
            if let Some((_, rest)) = words.split_first().filter(|(first, _)| is_separator(first)) {
                check_component_count(drafts.len() + 2)?;
                drafts.push(std::mem::replace(&mut draft, fresh()));
                words = rest;
            }
            let applied = options.split(words).and_then(|words| {
                draft.apply_words(&words, Source::Script)?;
                words.operands.first().map_or(Ok(()), |stray| Err(refuse_stray_word(stray)))
            });
            applied.map_err(|failure| self.script.blame(number, failure))?;
        }
        drafts.push(draft);
        Ok(drafts)
    }

    pub fn warnings(&self, ignore_foreign: bool) -> Vec<Line> {
        let warn =
            |number, text: String| Line::warning(format!("{}: {text}", self.script.place(number)));
        let mut lines = Vec::from_iter(self.ignored.iter().take(MAX_WARNINGS).map(|&number| {
            warn(
                number,
                match self.first_command.filter(|&first| first < number) {
                    Some(first) => {
                        format!("#SBATCH is ignored after the first command, on line {first}")
                    }
                    None => "#SBATCH is ignored because it is indented".into(),
                },
            )
        }));
        if let Some(more @ 1..) = self.ignored.len().checked_sub(MAX_WARNINGS) {
            lines.push(Line::warning(format!("{more} more #SBATCH lines are ignored")));
        }
        if let Some((number, mark)) = self.indented_foreign.filter(|_| !ignore_foreign) {
            let place = self.script.place(number);
            lines.push(Line::Cause(format!(
                "warning: {place}: {mark} is ignored because it is indented"
            )));
        }
        if self.has_old_mark {
            lines.push(Line::error("Change from #SLURM to #SBATCH in your script and verify the options are valid in sbatch"));
        }
        lines
    }
}

fn is_separator(word: &std::ffi::OsStr) -> bool {
    ["hetjob", "packjob"].iter().any(|separator| word.eq_ignore_ascii_case(separator))
}

fn refuse_stray_word(word: &std::ffi::OsStr) -> Failure {
    Failure::error(format!("Invalid directive found in batch script: {}", word.display()))
        .because("a value with spaces needs quotes, and a comment needs a #")
        .with_status(USAGE_STATUS)
}
