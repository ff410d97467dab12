//! Finds, reads and checks the script.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use skerry_model::Text;
use skerry_model::limits::MAX_SCRIPT_BYTES;

use super::words::{self, WordError};
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::job_options::{USAGE_STATUS, Variables, Words, read_at_most};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Script {
    pub text: Vec<u8>,
    /// None for `--wrap` and standard input.
    pub path: Option<PathBuf>,
    pub default_job_name: Text,
    /// False for `--wrap`, whose command is not searched for directives.
    pub has_directives: bool,
}

impl Script {
    pub fn named_by(command_line: &[Words<'_>], variables: &Variables) -> Outcome<Self> {
        let wrapped = command_line.iter().rev().find_map(|words| words.last("wrap"));
        match (wrapped, command_line.last().and_then(|words| words.operands.first())) {
            (Some(_), Some(_)) => {
                Err(Failure::error("Script arguments not permitted with --wrap option"))
            }
            (Some(command), None) => Ok(Self::wrapping(command)),
            (None, None) => Self::read(io::stdin().lock(), None),
            (None, Some(name)) => {
                let work_dir = command_line.iter().find_map(|words| words.last("chdir"));
                let path = in_work_dir(name, work_dir).unwrap_or_else(|| locate(name, variables));
                let file = File::open(&path).map_err(|error| {
                    Failure::error(format!("Unable to open file {}", name.display())).because(error)
                })?;
                Self::read(file, Some(path))
            }
        }
    }

    fn wrapping(command: &OsStr) -> Self {
        let head = b"#!/bin/sh\n# This script was created by sbatch --wrap.\n\n";
        let text = [head, command.as_bytes(), b"\n"].concat();
        Self { text, path: None, default_job_name: "wrap".into(), has_directives: false }
    }

    pub fn read(source: impl Read, path: Option<PathBuf>) -> Outcome<Self> {
        let mut text = read_at_most(source, MAX_SCRIPT_BYTES)
            .map_err(|error| Failure::error(format!("cannot read the batch script: {error}")))?;
        // The kernel would not see the `#!` behind it.
        if text.starts_with(BYTE_ORDER_MARK) {
            text.drain(..BYTE_ORDER_MARK.len());
        }
        check(&text)?;
        let default_job_name =
            path.as_deref().and_then(Path::file_name).map_or("sbatch".into(), Text::from);
        Ok(Self { text, path, default_job_name, has_directives: true })
    }

    /// Splits what follows a directive's mark.
    pub fn words(&self, line: usize, text: &[u8]) -> Outcome<Vec<OsString>> {
        words::split(text).map_err(|error| match error {
            WordError::UnmatchedQuote(quote) => Failure::new(Line::Named(format!(
                "fatal: {}: Unmatched `{quote}` in [{}]",
                self.place(line),
                String::from_utf8_lossy(text)
            ))),
            WordError::PastedDash(dash) => {
                let code = u32::from(dash);
                self.refuse(
                    line,
                    &format!("has the dash \"{dash}\" (U+{code:04X}) in place of \"-\""),
                )
            }
        })
    }

    pub fn refuse(&self, line: usize, problem: &str) -> Failure {
        Failure::error(format!("{} {problem}", self.place(line))).with_status(USAGE_STATUS)
    }

    pub fn blame(&self, line: usize, failure: Failure) -> Failure {
        failure.because(format!("this comes from {}", self.place(line)))
    }

    /// Names a line for a message.
    pub fn place(&self, line: usize) -> String {
        format!(
            "{}: line {line}",
            self.path.as_deref().unwrap_or("standard input".as_ref()).display()
        )
    }
}

/// As in Slurm, `--chdir` comes before the current directory, unless the name starts with a dot.
fn in_work_dir(name: &OsStr, work_dir: Option<&OsStr>) -> Option<PathBuf> {
    let path = std::path::absolute(Path::new(work_dir?).join(name)).ok()?;
    (!name.as_bytes().starts_with(b".") && path.is_file()).then_some(path)
}

/// A bare name that is not in the current directory is looked for on PATH.
fn locate(name: &OsStr, variables: &Variables) -> PathBuf {
    if name.as_bytes().contains(&b'/') || Path::new(name).exists() {
        return name.into();
    }
    let directories = std::env::split_paths(variables.get("PATH").unwrap_or_default());
    directories
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
        .unwrap_or(name.into())
}

fn check(text: &[u8]) -> Outcome<()> {
    let refuse =
        |lines: &[&str]| Failure { lines: lines.iter().map(Line::error).collect(), status: 1 };
    if text.is_empty() {
        Err(refuse(&["Batch script is empty!"]))
    } else if text.trim_ascii().is_empty() {
        Err(refuse(&["Batch script contains only whitespace!"]))
    } else if !text.starts_with(b"#!") {
        let failure = refuse(&[
            "This does not look like a batch script.  The first",
            "line must start with #! followed by the path to an interpreter.",
            "For instance: #!/bin/sh",
        ]);
        let is_utf16 = matches!(text, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        Err(if is_utf16 {
            failure.because("the file is in UTF-16: save it as UTF-8")
        } else {
            failure
        })
    } else if text.contains(&0) {
        Err(refuse(&[
            "The Slurm controller does not allow scripts that",
            "contain a NULL character '\\0'.",
        ]))
    } else if text.windows(2).any(|pair| pair == b"\r\n") {
        let lines = [
            r"Batch script contains DOS line breaks (\r\n)",
            r"instead of expected UNIX line breaks (\n).",
        ];
        Err(refuse(&lines).because(r"convert it with dos2unix, or with sed -i 's/\r$//'"))
    } else if !text.contains(&b'\n') && text.contains(&b'\r') {
        Err(refuse(&[r"Batch script has Mac line breaks (\r) instead of UNIX line breaks (\n)."]))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(source: impl Read) -> String {
        format!("{:?}", Script::read(source, None).err().unwrap().lines)
    }

    #[test]
    fn endless_input_is_refused_at_the_limit() {
        assert!(refusal(io::repeat(b'#')).contains("limit of 4 MiB"));
    }

    #[test]
    fn a_byte_order_mark_is_dropped() {
        assert_eq!(
            Script::read("\u{feff}#!/bin/sh\n".as_bytes(), None).unwrap().text,
            b"#!/bin/sh\n"
        );
    }

    #[test]
    fn what_cannot_run_is_refused() {
        for (text, cause) in [
            (&b""[..], "is empty"),
            (b" \n", "only whitespace"),
            (b"\n#!/bin/sh\n", "must start with #!"),
            (b"\xff\xfe#\0!\0", "UTF-16"),
            (b"#!/bin/sh\n\0", "NULL"),
            (b"#!/bin/sh\r\ntrue\r\n", "DOS"),
            (b"#!/bin/sh\rtrue\r", "Mac"),
        ] {
            assert!(refusal(text).contains(cause), "{cause}");
        }
    }

    #[test]
    fn a_bare_name_is_looked_for_on_the_path() {
        let directory = tempfile::tempdir().unwrap();
        let script = directory.path().join("on-the-path.sh");
        std::fs::write(&script, "#!/bin/sh\n").unwrap();
        let variables = Variables::from_iter([("PATH".as_ref(), directory.path().as_os_str())]);
        assert_eq!(locate("on-the-path.sh".as_ref(), &variables), script);
        assert_eq!(locate("./on-the-path.sh".as_ref(), &variables), Path::new("./on-the-path.sh"));
    }
}
