//! `sdiag`: the controller's counters. Those of Slurm that mean nothing here are left out.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};

use serde_json::Value;
use skerry_model::{Timestamp, Uid};
use skerry_proto::v1::{Statistics, Timing};

use super::clusters;
use super::display::{escaped, time, user_name};
use super::failure::{Failure, Line, Outcome};
use super::getopt::{self, Opt, Takes, named};
use super::json::{self, moment, number, object};
use super::manual::Manual;
use crate::client::Client;

const NAME: &str = "sdiag";
const USAGE: &str = "\
Usage: sdiag [OPTION...]

Tells how busy the controller is: jobs, scheduling cycles, writes to disk, and calls by kind and user.
";

#[rustfmt::skip]
const OPTIONS: &[Opt<()>] = {
    use Takes::{Nothing, OptionalValue, Value};
    &[
        named(&["all"], Some(b'a'), Nothing, "Print the statistics (the default)"),
        named(&["reset"], Some(b'r'), Nothing, "Set the statistics to zero (for operators)"),
        named(&["sort-by-id"], Some(b'i'), Nothing, "Order calls by name and uid, not by count"),
        named(&["sort-by-time"], Some(b't'), Nothing, "Order calls by total time"),
        named(&["sort-by-time2"], Some(b'T'), Nothing, "Order calls by mean time"),
        named(&["json"], None, OptionalValue("v0.0.42"), "As JSON"),
        named(&["yaml"], None, OptionalValue("v0.0.42"), "The same, as YAML"),
        named(&["cluster", "clusters"], Some(b'M'), Value("NAME"), "This cluster's name, or `all`"),
        named(&["help", "usage"], Some(b'h'), Nothing, "Print this help"),
        named(&["version"], Some(b'V'), Nothing, "Print the version"),
    ]
};

/// The statistics at one moment, with the calls in the order that was asked for.
struct Report {
    at: Timestamp,
    figures: Statistics,
    calls: Vec<(String, Timing)>,
    callers: Vec<(u32, Timing)>,
}

pub fn manual() -> Manual {
    Manual::new(USAGE, OPTIONS)
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    let Some(given) = getopt::parse_or_answer(NAME, USAGE, OPTIONS, arguments, out)? else {
        return Ok(0);
    };
    given.refuse_operands(NAME)?;
    run(&given, out)?;
    Ok(0)
}

fn run(given: &getopt::Parsed<()>, out: &mut dyn Write) -> Outcome<()> {
    let dialect = json::Dialect::latest_among(given)?;
    let mut client = Client::new().map_err(Failure::error)?;
    if given.has("cluster") {
        clusters::ask_and_check(&mut client, &given.joined("cluster"))?;
    }
    let failed = |call: &'static str| {
        move |error| {
            Failure::of_call(&error, |it| Line::Bare(format!("{call}: {it}"))).with_status(255)
        }
    };
    if given.has("reset") {
        client.reset_statistics().map_err(failed("slurm_reset_statistics"))?;
        return Ok(writeln!(out, "Reset scheduling statistics")?);
    }
    let figures = client.statistics().map_err(failed("slurm_get_statistics"))?;
    let key: fn(&Timing) -> u64 = match () {
        () if given.has("sort-by-id") => |_| 0,
        () if given.has("sort-by-time") => |timing| timing.total,
        () if given.has("sort-by-time2") => mean,
        () => |timing| timing.count,
    };
    let (calls, callers) =
        (sorted(figures.calls.clone(), key), sorted(figures.callers.clone(), key));
    let report = Report { at: time::now(), figures, calls, callers };
    if let Some(dialect) = dialect {
        let cluster = clusters::own_name(&mut client)?;
        return Ok(dialect.write_object(out, "statistics", &cluster, report.json())?);
    }
    Ok(report.write(out)?)
}

fn mean(timing: &Timing) -> u64 {
    timing.total.checked_div(timing.count).unwrap_or(0)
}

fn sorted<K: Ord>(
    timings: impl IntoIterator<Item = (K, Timing)>,
    key: fn(&Timing) -> u64,
) -> Vec<(K, Timing)> {
    let mut timings = Vec::from_iter(timings);
    timings.sort_by(|a, b| (Reverse(key(&a.1)), &a.0).cmp(&(Reverse(key(&b.1)), &b.0)));
    timings
}

fn write_timing(out: &mut dyn Write, label: &str, timing: &Timing) -> io::Result<()> {
    let (count, mean, total) = (timing.count, mean(timing), timing.total);
    writeln!(out, "\t{label} count:{count:<6} ave_time:{mean:<6} total_time:{total}")
}

impl Report {
    fn cycles_per_minute(&self) -> u64 {
        let minutes = self.at.since(Timestamp(self.figures.since)).as_secs() / 60;
        self.figures.cycles.unwrap_or_default().count / minutes.max(1)
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let figures = &self.figures;
        let dated = |at: Timestamp| format!("{} ({})", time::banner(at), at.seconds());
        let stars = "*".repeat(55);
        writeln!(out, "{stars}\nsdiag output at {}", dated(self.at))?;
        writeln!(out, "Data since      {}\n{stars}", dated(Timestamp(figures.since)))?;
        writeln!(out, "Writer queue size: {}\n", figures.waiting_commands)?;
        writeln!(out, "Jobs submitted: {}", figures.jobs_submitted)?;
        writeln!(out, "Jobs started:   {}", figures.jobs_started)?;
        writeln!(out, "Jobs completed: {}", figures.jobs_completed)?;
        writeln!(out, "Jobs canceled:  {}", figures.jobs_cancelled)?;
        writeln!(out, "Jobs failed:    {}\n", figures.jobs_failed)?;
        writeln!(out, "Job states ts:  {}", dated(self.at))?;
        writeln!(out, "Jobs pending:   {}", figures.jobs_pending)?;
        writeln!(out, "Jobs running:   {}\n", figures.jobs_running)?;

        let cycles = figures.cycles.unwrap_or_default();
        writeln!(out, "Main schedule statistics (microseconds):")?;
        writeln!(out, "\tLast cycle:   {}\n\tMax cycle:    {}", cycles.last, cycles.longest)?;
        writeln!(out, "\tTotal cycles: {}\n\tMean cycle:   {}", cycles.count, mean(&cycles))?;
        writeln!(out, "\tCycles per minute: {}\n", self.cycles_per_minute())?;
        writeln!(out, "Backfilling stats")?;
        for (since, count) in [
            ("slurm start", figures.jobs_backfilled_since_start),
            ("stats cycle start", figures.jobs_backfilled),
        ] {
            writeln!(out, "\tTotal backfilled jobs (since last {since}): {count}")?;
        }
        let commits = figures.commits.unwrap_or_default();
        writeln!(out, "\nState commit statistics (microseconds):")?;
        writeln!(out, "\tLast commit:   {}\n\tMax commit:    {}", commits.last, commits.longest)?;
        writeln!(out, "\tTotal commits: {}\n\tMean commit:   {}", commits.count, mean(&commits))?;

        writeln!(out, "\nRemote Procedure Call statistics by message type")?;
        for (name, timing) in &self.calls {
            write_timing(out, &format!("{name:47}"), timing)?;
        }
        writeln!(out, "\nRemote Procedure Call statistics by user")?;
        self.callers.iter().try_for_each(|(uid, timing)| {
            let name = escaped(&user_name(Uid(*uid))).to_string();
            write_timing(out, &format!("{name:16}({uid:8})"), timing)
        })?;
        if !figures.limited.is_empty() {
            writeln!(out, "\nCalls held back, by user")?;
        }
        BTreeMap::from_iter(&figures.limited).into_iter().try_for_each(|(uid, count)| {
            let name = escaped(&user_name(Uid(*uid))).to_string();
            writeln!(out, "\t{name:16}({uid:8}) count:{count}")
        })
    }

    fn json(&self) -> Value {
        let figures = &self.figures;
        let (cycles, commits) =
            (figures.cycles.unwrap_or_default(), figures.commits.unwrap_or_default());
        let call = |(name, timing): &(String, Timing)| {
            object! {
                "message_type": name.as_str(),
                "count": timing.count,
                "total_time": timing.total,
                "average_time": number(Some(mean(timing))),
            }
        };
        let caller = |(uid, timing): &(u32, Timing)| {
            object! {
                "user_id": *uid,
                "user": user_name(Uid(*uid)),
                "held_back": figures.limited.get(uid).copied().unwrap_or_default(),
                "count": timing.count,
                "total_time": timing.total,
                "average_time": number(Some(mean(timing))),
            }
        };
        object! {
            "req_time": moment(Some(self.at)),
            "req_time_start": moment(Some(Timestamp(figures.since))),
            "writer_queue_size": figures.waiting_commands,
            "schedule_cycle_max": cycles.longest,
            "schedule_cycle_last": cycles.last,
            "schedule_cycle_sum": cycles.total,
            "schedule_cycle_total": cycles.count,
            "schedule_cycle_mean": mean(&cycles),
            "schedule_cycle_per_minute": self.cycles_per_minute(),
            "jobs_submitted": figures.jobs_submitted,
            "jobs_started": figures.jobs_started,
            "jobs_completed": figures.jobs_completed,
            "jobs_canceled": figures.jobs_cancelled,
            "jobs_failed": figures.jobs_failed,
            "jobs_pending": figures.jobs_pending,
            "jobs_running": figures.jobs_running,
            "job_states_ts": moment(Some(self.at)),
            "bf_backfilled_jobs": figures.jobs_backfilled_since_start,
            "bf_last_backfilled_jobs": figures.jobs_backfilled,
            "commit_max": commits.longest,
            "commit_last": commits.last,
            "commit_total": commits.count,
            "commit_mean": mean(&commits),
            "rpcs_by_message_type": Value::from_iter(self.calls.iter().map(call)),
            "rpcs_by_user": Value::from_iter(self.callers.iter().map(caller)),
        }
    }
}
