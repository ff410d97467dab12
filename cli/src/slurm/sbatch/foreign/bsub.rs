//! LSF's options.

use std::ffi::{OsStr, OsString};

use super::Meaning::{Same, Worked};
use super::{Dialect, Effect};
use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::getopt::Takes::{Nothing, Value};
use crate::slurm::getopt::row;

#[rustfmt::skip]
pub const DIALECT: Dialect = Dialect { mark: "#BSUB", respell, options: &[
    row(&["cwd"], Some(b'c'), Value("DIR"), Same("chdir"), ""),
    row(&["error_file"], Some(b'e'), Value("FILE"), Same("error"), ""),
    row(&["job_name"], Some(b'J'), Value("NAME"), Same("job-name"), ""),
    row(&["hostname"], Some(b'm'), Value("HOSTS"), Worked(hosts), ""),
    row(&["memory_limit"], Some(b'M'), Value("SIZE"), Worked(memory), ""),
    row(&[], Some(b'n'), Value("[MIN,]MAX"), Worked(tasks), ""),
    row(&["output_file"], Some(b'o'), Value("FILE"), Same("output"), ""),
    row(&["queue_name"], Some(b'q'), Value("QUEUE"), Same("partition"), ""),
    row(&["time"], Some(b'W'), Value("LIMIT"), Worked(time_limit), ""),
    row(&["exclusive"], Some(b'x'), Nothing, Same("exclusive"), ""),
]};

fn respell(words: &mut [OsString]) {
    words.iter_mut().filter(|word| *word == "-cwd").for_each(|word| *word = "-c".into());
}

fn hosts(value: &OsStr) -> Outcome<Vec<Effect>> {
    let text = value.to_string_lossy();
    Ok(vec![Effect::set("nodelist", Vec::from_iter(text.split_whitespace()).join(","))])
}

/// A bare number counts kilobytes.
fn memory(value: &OsStr) -> Outcome<Vec<Effect>> {
    let text = value.to_string_lossy();
    let unit = if text.ends_with(|c: char| c.is_ascii_digit()) { "K" } else { "" };
    Ok(vec![Effect::set("mem-per-cpu", format!("{text}{unit}"))])
}

/// Of a range, the job gets the most.
fn tasks(value: &OsStr) -> Outcome<Vec<Effect>> {
    let text = value.to_string_lossy();
    match text.split_once(',') {
        Some((_, "")) => {
            Err(Failure::error(format!("#BSUB -n format not correct given: '{text}'")))
        }
        range => Ok(vec![Effect::set("ntasks", range.map_or(&*text, |(_, most)| most))]),
    }
}

fn time_limit(value: &OsStr) -> Outcome<Vec<Effect>> {
    let text = value.to_string_lossy();
    let caveat = (text.matches(':').count() == 1 && !text.contains('-')).then(|| {
        Effect::Caveat(format!(
            "-W {text} is read as minutes and seconds: for hours, write {text}:00"
        ))
    });
    Ok([Effect::set("time", value)].into_iter().chain(caveat).collect())
}
