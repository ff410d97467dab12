//! `sreport`: who used how much of the cluster in a period, added up from the history.

mod amount;
mod layout;
mod options;
mod period;
mod reports;
mod shares;
mod sizes;
#[cfg(test)]
mod tests;
mod usage;
mod utilization;

use std::ffi::OsString;
use std::io::Write;

use skerry_model::{Accounts, ClusterView, HistoryQuery, JobView, Timestamp};

use super::display::time;
use super::failure::{Failure, Line, Outcome};
use super::manual::Manual;
use super::{clusters, getopt};
use crate::client::{CallError, Client};
use options::{Asked, Request};
use reports::Kind;
use usage::Usage;
use utilization::Hours;

const NAME: &str = "sreport";
const USAGE: &str = "\
Usage: sreport [OPTION...] TYPE REPORT [CONDITION...]

Adds up what jobs were given in a period, by default yesterday.

Reports:
  cluster Utilization
  cluster AccountUtilizationByUser | AccountUtilizationByQOS      [Tree]
  cluster UserUtilizationByAccount | UserUtilizationByWCKey | WCKeyUtilizationByUser
  user TopUsage                                                   [Group] [TopCount=N]
  job SizesByAccount | SizesByAccountAndWCKey | SizesByWCKey      [Grouping=N,...|individual]
                                                                  [FlatView] [AcctAsParent] [PrintJobCount]
Conditions:
  Start=TIME End=TIME Format=FIELD[%WIDTH],... Clusters=NAME
  Accounts= Users= QOS= WCKeys= Partitions= Jobs= Nodes= GID=     each with a list
";

/// What the reports are made from, besides the jobs.
struct Facts {
    cluster: ClusterView,
    accounts: Accounts,
    /// When a controller first ran with this state.
    founded: Timestamp,
    now: Timestamp,
}

/// Shows each run of the period to a visitor.
type Runs<'a> = &'a mut dyn FnMut(&mut dyn FnMut(&JobView)) -> Outcome<()>;

pub fn manual() -> Manual {
    Manual::with_variables(
        USAGE,
        options::OPTIONS,
        &[("SREPORT_TRES", "tres"), ("SREPORT_CLUSTER", "cluster")],
    )
    .with_list("Reports", reports::names())
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    match options::read(arguments, &time::local_now())? {
        Asked::Help => {
            writeln!(out, "{USAGE}")?;
            getopt::write_help(out, options::OPTIONS)?;
        }
        Asked::Version => writeln!(out, "{}", crate::VERSION_LINE)?,
        Asked::Report(request) => ask_and_write(&request, out)?,
    }
    Ok(0)
}

fn ask_and_write(request: &Request, out: &mut dyn Write) -> Outcome<()> {
    let failed = |error: CallError| Failure::of_call(&error, |it| Line::error(it));
    let mut client = Client::new().map_err(failed)?;
    let facts = Facts {
        cluster: client.cluster().map_err(failed)?,
        accounts: client.accounts().map_err(failed)?.accounts,
        founded: Timestamp(client.settings().map_err(failed)?.founded),
        now: time::now(),
    };
    clusters::check(&request.clusters, &facts.cluster.name)?;
    let query = HistoryQuery {
        filter: request.filter.clone(),
        since: request.period.start,
        until: Some(request.period.end),
        every_run: true,
        ..HistoryQuery::default()
    };
    let mut runs = |visit: &mut dyn FnMut(&JobView)| {
        client.history(&query, |record| visit(&record.view)).map_err(failed)
    };
    write(request, &facts, &mut runs, out)
}

fn write(request: &Request, facts: &Facts, runs: Runs<'_>, out: &mut dyn Write) -> Outcome<()> {
    let request = &request.with_resources_of(&facts.cluster);
    if request.report.kind == Kind::Utilization {
        let mut hours = Hours::new(request, facts);
        runs(&mut |view| hours.add(view))?;
        return layout::write(request, facts, &hours.rows(), out);
    }
    let mut usage = Usage::default();
    runs(&mut |view| usage.add(&view.job, request, facts.now))?;
    match request.report.kind {
        Kind::Sizes(label) => sizes::write(request, facts, label, &usage, out),
        _ => layout::write(request, facts, &shares::rows(request, facts, &usage), out),
    }
}
