//! Stray spaces and letter case that change what a script means, and of which Slurm says nothing.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use super::script::Script;
use super::words;
use crate::slurm::failure::Line;

const MARK: &[u8] = b"SBATCH";

/// A remark on the first line with each kind of slip.
pub fn find(script: &Script) -> Vec<Line> {
    if !script.has_directives {
        return Vec::new();
    }
    let lines = || (1..).zip(script.text.split(|&byte| byte == b'\n'));
    let is_comment = |line: &[u8]| matches!(line.trim_ascii_start(), [] | [b'#', ..]);
    let header = || lines().take_while(|(_, line)| is_comment(line));
    let remark = |has_slip: fn(&[u8]) -> bool, text: &str| {
        let (number, _) = header().find(|(_, line)| has_slip(line))?;
        Some(Line::Cause(format!("{}: {text}", script.place(number))))
    };
    let broken = lines().find(|(_, line)| !is_comment(line) && has_broken_continuation(line));
    let broken = broken.map(|(number, _)| {
        let place = script.place(number);
        Line::warning(format!("{place}: a space follows the backslash, so the command ends there"))
    });
    let remarks = [
        remark(has_wrong_case, "this is a comment: a directive starts with #SBATCH, in capitals"),
        remark(has_parted_mark, "this is a comment: a directive has no space after the #"),
        remark(has_spaced_sign, "write --option=VALUE with no space around the ="),
        broken,
    ];
    remarks.into_iter().flatten().collect()
}

/// What stands between the `#` and the mark, and the mark as it is written.
fn directive_like(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let after = line.strip_prefix(b"#")?;
    let (gap, text) = after.split_at(after.len() - after.trim_ascii_start().len());
    let (mark, options) = text.split_at_checked(MARK.len())?;
    let has_option = options.trim_ascii_start().starts_with(b"-");
    (mark.eq_ignore_ascii_case(MARK) && has_option).then_some((gap, mark))
}

fn has_wrong_case(line: &[u8]) -> bool {
    directive_like(line).is_some_and(|(gap, mark)| gap.is_empty() && mark != MARK)
}

/// In small letters, that would be a comment on how to submit the script.
fn has_parted_mark(line: &[u8]) -> bool {
    directive_like(line).is_some_and(|(gap, mark)| !gap.is_empty() && mark == MARK)
}

fn has_spaced_sign(line: &[u8]) -> bool {
    let is_parted = |pair: &[OsString]| {
        let (option, next) = (pair[0].as_bytes(), pair[1].as_bytes());
        let before = !option.contains(&b'=') && next.starts_with(b"=");
        let after = option.ends_with(b"=") && !next.starts_with(b"-");
        option.starts_with(b"--") && (before || after)
    };
    let words = line.strip_prefix(b"#SBATCH").and_then(|text| words::split(text).ok());
    words.is_some_and(|words| words.windows(2).any(is_parted))
}

fn has_broken_continuation(line: &[u8]) -> bool {
    let text = line.trim_ascii_end();
    text.len() < line.len() && matches!(text, [.., b' ' | b'\t', b'\\'])
}
