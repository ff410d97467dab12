//! `sacct`: what jobs and their steps were given, what they used and how they ended.

mod cells;
mod fields;
mod flags;
mod json;
mod options;
mod run;
mod selection;
mod site;
mod stored;
#[cfg(test)]
mod tests;
mod usage;
mod window;

use std::ffi::OsString;
use std::io::{self, Write};

use skerry_model::{Job, JobId, Timestamp};

use super::display::task_list::TaskListRoom;
use super::display::time;
use super::failure::{Failure, Line, Outcome};
use super::fields::write_names;
use super::manual::Manual;
use super::{clusters, getopt};
use crate::client::{CallError, Client};
use cells::Report;
use options::{Options, Output};
use run::Run;
use selection::Selection;
use site::Site;

const NAME: &str = "sacct";
const USAGE: &str = "\
Usage: sacct [OPTION...]

Lists jobs and their steps, live or finished. The default is your own jobs since midnight.
With -j the window is all time, and with -s alone it is the present moment.
TIME is such as 14:00, 2026-03-01, 2026-03-01T14:00 or now-2days.
";

pub fn manual() -> Manual {
    let names = |are_blank: bool| {
        let all = fields::FIELDS.iter();
        all.filter(move |it| matches!(it.content, fields::Content::Blank) == are_blank)
            .map(|it| it.name)
    };
    Manual::with_variables(USAGE, options::OPTIONS, options::VARIABLES)
        .reading(["SLURM_BITSTR_LEN", "SLURM_TIME_FORMAT"])
        .with_list("Fields", names(false))
        .with_list("Fields that stay empty", names(true))
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    let options = Options::read(arguments)?;
    if options.has("help") {
        writeln!(out, "{USAGE}")?;
        getopt::write_help(out, options::OPTIONS)?;
    } else if options.has("version") {
        writeln!(out, "{}", crate::VERSION_LINE)?;
    } else if options.has("helpformat") {
        write_names(out, fields::FIELDS)?;
    } else if options.asks_for_parsers() {
        super::json::write_parsers(out)?;
    } else {
        report(&options, out)?;
    }
    Ok(0)
}

fn failure_of(error: CallError) -> Failure {
    Failure::of_call(&error, |it| Line::error(it))
}

fn report(options: &Options, out: &mut dyn Write) -> Outcome<()> {
    let output = options.output()?;
    let mut selection = Selection::new(options, &time::local_now())?;
    selection.query.with_steps &= !matches!(output, Output::Stored(_));
    if options.has("verbose") {
        Line::Named(selection.window.to_string()).print(NAME);
    }
    let mut client = Client::new().map_err(Failure::error)?;
    let mut needs = output.needs();
    needs.accounts |= selection.needs_accounts();
    let site = Site::ask(&mut client, needs).map_err(failure_of)?;
    options.lists("clusters").try_for_each(|name| clusters::check(&name, &site.cluster))?;
    let partitions = Vec::from_iter(options.lists("partition"));
    super::partitions::remark_on_unknown(&mut client, &partitions, NAME).map_err(failure_of)?;
    match output {
        Output::Table(table) => {
            let (units, expands_patterns) = (options.units()?, options.has("expand-patterns"));
            let task_list_room = TaskListRoom::read(super::table::variable);
            let report = Report { table, units, expands_patterns, task_list_room, site: &site };
            let lines = in_order(&mut client, &selection, &site, |run| report.lines_of(&run))?;
            report.table.write_heading(out)?;
            lines.into_iter().try_for_each(|lines: io::Result<_>| out.write_all(&lines?))?;
        }
        Output::Document(dialect) => {
            let runs = in_order(&mut client, &selection, &site, |run| run)?;
            let objects = runs.iter().map(|run| json::job(run, &site));
            dialect.write(out, super::json::Subject::History, &site.cluster, objects)?;
        }
        Output::Stored(content) => {
            for job in in_order(&mut client, &selection, &site, |run| run.view.job)? {
                content.write(out, &mut client, &job, &site)?;
            }
        }
    }
    Ok(())
}

/// By submission. An array's tasks go by their indices, with those that wait together last.
fn place_of(job: &Job) -> (Timestamp, JobId, u32, JobId) {
    (job.submitted, job.submitted_id(), job.task().unwrap_or(u32::MAX), job.id)
}

/// Only what `keep` makes of each run stays in memory.
fn in_order<T>(
    client: &mut Client,
    selection: &Selection,
    site: &Site,
    keep: impl Fn(Run) -> T,
) -> Outcome<Vec<T>> {
    let (mut kept, now) = (Vec::new(), time::now());
    let read = client.history(&selection.query, |record| {
        let runs = selection.runs_of(record, site, now);
        kept.extend(runs.map(|run| (place_of(&run.view.job), keep(run))));
    });
    read.map_err(failure_of)?;
    if kept.is_empty() {
        selection.check_qos(site)?;
    }
    kept.sort_by_key(|(place, _)| *place);
    Ok(kept.into_iter().map(|(_, item)| item).collect())
}
