//! sbcast's options and `SBCAST_*` variables.

use std::ffi::OsString;
use std::time::Duration;

use skerry_model::{Hostlist, JobRef, StepNumber, parse_number};

use super::{NAME, Transfer};
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::getopt::{self, Operands, Opt, Takes, row};
use crate::slurm::scontrol::read_hosts;

const MAX_FANOUT: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Job,
    Nodes,
    Force,
    Preserve,
    Fanout,
    Timeout,
    Verbose,
    Help,
    Version,
    SendLibraries,
    NoAllocation,
    /// It tunes how Slurm cuts and packs the file, which is streamed here.
    Needless,
}

#[rustfmt::skip]
pub const OPTIONS: &[Opt<Meaning>] = {
    use Meaning::*;
    use Takes::{Nothing, OptionalValue, Value};
    &[
        row(&["jobid"], Some(b'j'), Value("JOB[.STEP]"), Job, "Whose nodes to copy to (default: $SLURM_JOB_ID)"),
        row(&["nodelist"], Some(b'w'), Value("NODES"), Nodes, "Copy to only these of them"),
        row(&["force"], Some(b'f'), Nothing, Force, "Replace a file that exists"),
        row(&["preserve"], Some(b'p'), Nothing, Preserve, "Keep the time of last change"),
        row(&["treewidth", "fanout"], Some(b'F'), Value("N|off"), Fanout, "How many nodes each one passes the file to"),
        row(&["timeout"], Some(b't'), Value("SECONDS"), Timeout, "Give up after so long without progress"),
        row(&["verbose"], Some(b'v'), Nothing, Verbose, "Tell what goes where"),
        row(&["help", "usage"], None, Nothing, Help, "Print this help"),
        row(&["version"], Some(b'V'), Nothing, Version, "Print the version"),
        row(&["compress"], Some(b'C'), OptionalValue("LIBRARY"), Needless, "Needless: the copy that arrives is the same"),
        row(&["size"], Some(b's'), Value("BYTES"), Needless, "Needless: the file is streamed, whatever its size"),
        row(&["exclude"], None, Value("FOLDERS"), Needless, "Needless: no libraries are copied"),
        row(&["send-libs"], None, OptionalValue("yes|no"), SendLibraries, "Not supported: no libraries are copied, so only `no` is taken"),
        row(&["no-allocation"], Some(b'Z'), Nothing, NoAllocation, "Not supported: files go only to a job's nodes"),
    ]
};

pub const VARIABLES: [(&str, Meaning); 6] = [
    ("SLURM_JOB_ID", Meaning::Job),
    ("SBCAST_FANOUT", Meaning::Fanout),
    ("SBCAST_FORCE", Meaning::Force),
    ("SBCAST_PRESERVE", Meaning::Preserve),
    ("SBCAST_SEND_LIBS", Meaning::SendLibraries),
    ("SBCAST_TIMEOUT", Meaning::Timeout),
];

#[derive(Debug)]
pub enum Asked {
    Help,
    Version,
    Copy(Request),
}

#[derive(Debug)]
pub struct Request {
    pub job: JobRef,
    pub step: Option<StepNumber>,
    pub nodes: Option<Hostlist>,
    pub transfer: Transfer,
    pub verbose: bool,
}

pub fn read(arguments: &[OsString], variable: impl Fn(&str) -> Option<OsString>) -> Outcome<Asked> {
    let parsed = getopt::parse(OPTIONS, arguments, Operands::Mixed)
        .map_err(|message| getopt::usage_failure(NAME, message))?;
    let last = |meaning| {
        let typed = parsed.options.iter().rfind(|(option, _)| option.meaning == meaning);
        let inherited = || variable(VARIABLES.iter().find(|known| known.1 == meaning)?.0);
        let value = typed.map(|(_, value)| value.clone().unwrap_or_default()).or_else(inherited);
        value.map(|value| value.to_string_lossy().into_owned())
    };
    let has = |meaning| last(meaning).is_some();
    if has(Meaning::Help) {
        return Ok(Asked::Help);
    } else if has(Meaning::Version) {
        return Ok(Asked::Version);
    }
    let is_no = |word: String| matches!(word.to_ascii_lowercase().as_str(), "no" | "n");
    if !last(Meaning::SendLibraries).is_none_or(is_no) {
        return Err(unsupported("send-libs", "copy each library by itself"));
    } else if has(Meaning::NoAllocation) {
        return Err(unsupported("no-allocation", "files go only to a job's nodes"));
    }

    let [source, destination] = &parsed.operands[..] else {
        let count = parsed.operands.len();
        return Err(Failure::bare(format!("Need two file names, have {count} names"))
            .and(Line::Bare("Try \"sbcast --help\" for more information".into())));
    };
    let (job, step) = read_job(&last(Meaning::Job).ok_or_else(|| {
        Failure::error(
            "Need a job id to run this command.  Run from within a Slurm job or use the --jobid option.",
        )
    })?)?;
    let usual = Transfer::new(source, destination);
    let transfer = Transfer {
        force: has(Meaning::Force),
        preserve: has(Meaning::Preserve),
        fanout: last(Meaning::Fanout).map_or(Ok(usual.fanout), |text| read_fanout(&text))?,
        patience: last(Meaning::Timeout).map_or(Ok(usual.patience), |text| read_timeout(&text))?,
        ..usual
    };
    let nodes = last(Meaning::Nodes).map(|text| read_hosts(&text)).transpose()?;
    if nodes.as_ref().is_some_and(Hostlist::is_empty) {
        return Err(Failure::error("--nodelist names no node"));
    }
    Ok(Asked::Copy(Request { job, step, nodes, transfer, verbose: has(Meaning::Verbose) }))
}

fn unsupported(option: &str, why: &str) -> Failure {
    Failure::error(format!("--{option} is not supported by Skerry: {why}"))
}

fn read_job(text: &str) -> Outcome<(JobRef, Option<StepNumber>)> {
    let invalid = |cause| {
        Failure::new(Line::Named(format!("fatal: Bad job/step specified: {text}"))).because(cause)
    };
    let (job, step) = text.split_once('.').map_or((text, None), |(job, step)| (job, Some(step)));
    let step = step.map(parse_number).transpose().map_err(invalid)?;
    Ok((job.parse().map_err(invalid)?, step.map(StepNumber)))
}

/// `off` is a tree of one level.
fn read_fanout(text: &str) -> Outcome<u32> {
    match parse_number::<u32>(text) {
        Ok(width @ 1..) => Ok(width.min(MAX_FANOUT)),
        _ if text.eq_ignore_ascii_case("off") => Ok(u32::MAX),
        _ => {
            Err(Failure::error(format!("--treewidth takes a number from 1, or off, not '{text}'")))
        }
    }
}

fn read_timeout(text: &str) -> Outcome<Duration> {
    match parse_number::<u32>(text) {
        Ok(0) => Ok(Transfer::USUAL_PATIENCE),
        Ok(seconds) => Ok(Duration::from_secs(seconds.into())),
        Err(_) => Err(Failure::error(format!("--timeout takes a number of seconds, not '{text}'"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(line: &str) -> Outcome<Request> {
        let inside = |name: &str| match name {
            "SLURM_JOB_ID" => Some("7".into()),
            "SBCAST_FANOUT" => Some("3".into()),
            _ => None,
        };
        match read(&Vec::from_iter(line.split(' ').map(OsString::from)), inside)? {
            Asked::Copy(request) => Ok(request),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn the_command_line_overrides_the_variables() {
        let summary = |line| {
            let Request { job, step, transfer, .. } = request(line).unwrap();
            (job.to_string(), step, transfer.fanout, transfer.force)
        };
        assert_eq!(summary("a b --send-libs=no -C"), ("7".into(), None, 3, false));
        assert_eq!(summary("a -fj 8_2.1 b -F99"), ("8_2".into(), Some(StepNumber(1)), 64, true));
    }

    #[test]
    fn the_help_and_the_manual_account_for_every_option() {
        for option in OPTIONS {
            let name = option.name();
            assert!(!option.help.is_empty(), "{name}");
            if option.meaning == Meaning::Needless {
                let manual = include_str!("../../../../docs/salloc.md");
                assert!(manual.contains(&format!("`--{name}`")), "{name}");
            }
        }
    }

    #[test]
    fn what_cannot_be_done_is_refused_by_name() {
        for (line, problem) in [
            ("a", "have 1 names"),
            ("a b --send-libs", "--send-libs is not supported"),
            ("a b -Z", "--no-allocation is not supported"),
            ("a b -j 7.x", "Bad job/step specified: 7.x"),
            ("a b -F0", "--treewidth takes"),
            ("a b -t soon", "--timeout takes"),
        ] {
            let said = format!("{:?}", request(line).unwrap_err().lines);
            assert!(said.contains(problem), "{line}: {said}");
        }
    }
}
