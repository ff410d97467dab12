//! squeue: lists jobs or their steps.

mod columns;
mod fold;
mod options;
mod row;
pub mod selection;
mod steps;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io::{self, Write};
use std::rc::Rc;

use skerry_model::{Accounts, ClusterView, JobView, TaskSet};

use self::columns::{JOB_COLUMNS, OF_THE_PROCESS};
use self::options::{Options, Own, SYNTAX};
use self::row::{Context, JobRow};
use self::selection::{STATES, Selection};
use self::steps::{STEP_COLUMNS, StepRow};
use super::display::time;
use super::failure::{Failure, Line, Outcome};
use super::json::{self, Dialect, Subject, object};
use super::manual::Manual;
use super::table::{Column, Layout, Sort, variable};
use crate::client::{CallError, Client};

pub fn manual() -> Manual {
    SYNTAX
        .manual()
        .reading(["SQUEUE_FORMAT", "SQUEUE_FORMAT2", "SLURM_BITSTR_LEN", "SLURM_TIME_FORMAT"])
        .with_list("Fields of jobs", JOB_COLUMNS.iter().map(Column::spelling))
        .with_list("Fields of steps", STEP_COLUMNS.iter().map(Column::spelling))
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    let options = Options::read(arguments, variable)?;
    if options.has(Own::Steps) {
        run(&options, out, STEP_COLUMNS, "job step", Squeue::list_steps)
    } else {
        run(&options, out, JOB_COLUMNS, "job", Squeue::list_jobs)
    }
}

fn failure_of(error: CallError) -> Failure {
    Failure::of_call(&error, |message| Line::Bare(format!("slurm_load_jobs error: {message}")))
}

/// How rows of one kind are shown.
struct Table<R: 'static> {
    layout: Layout<R>,
    sort: Sort<R>,
}

impl<R> Table<R> {
    fn new(options: &Options, columns: &'static [Column<R>], noun: &str) -> Outcome<Self> {
        let (layout, unknown) = options.format().with_all_spelled_out(columns, "").parse(columns);
        for field in unknown {
            Line::error(format!("Invalid {noun} format specification: {field}")).print("squeue");
            Line::suggestion(&field.to_string(), Column::names_in(columns)).print("squeue");
        }
        let (sort, unknown) = Sort::parse(options.sort(), columns, None);
        match unknown.last() {
            None => Ok(Self { layout, sort }),
            Some(code) => Err(Failure::error(format!("Invalid sort specification: {code}"))
                .because("--sort takes the codes that --helpformat lists")),
        }
    }
}

/// Writes the rows of one kind that the jobs give.
type List<'a, R> = fn(&Squeue<'a>, &mut dyn Write, &mut Table<R>, Vec<JobRow>) -> io::Result<()>;

fn run<'a, R>(
    options: &'a Options,
    out: &mut dyn Write,
    columns: &'static [Column<R>],
    noun: &str,
    list: List<'a, R>,
) -> Outcome {
    let common = &options.common;
    if let Some(help) = options.help {
        SYNTAX.write_help(out, help, columns, STATES.iter().map(|state| state.0))?;
        return Ok(0);
    }
    let mut table = Table::new(options, columns, noun)?;
    let mut client = Client::new().map_err(failure_of)?;
    let mut squeue = Squeue::new(options, Selection::new(options, &mut client)?);
    let partitions = &squeue.selection.filter.partitions;
    super::partitions::remark_on_unknown(&mut client, partitions, "squeue").map_err(failure_of)?;
    let uses = |name: &&str| table.layout.shows(name) || table.sort.uses(name);
    let is_brief =
        common.dialect.is_none() && !options.has(Own::Steps) && !OF_THE_PROCESS.iter().any(uses);
    common.repeat(out, |out| {
        let views = squeue.selection.fetch(&mut client, is_brief).map_err(failure_of)?;
        if common.dialect.is_some() || common.clusters.is_some() || table.layout.shows("Cluster") {
            squeue.cluster =
                client.cluster_for(crate::client::Needs::Neither).map_err(failure_of)?;
            common.check_clusters(&squeue.cluster.name)?;
        }
        if table.layout.shows("AssocId") {
            squeue.accounts = Some(client.accounts().map_err(failure_of)?.accounts);
        }
        if common.dialect.is_none() {
            common.write_preamble(out, &squeue.cluster.name)?;
            if !common.no_header {
                table.layout.write_heading(out)?;
            }
        }
        Ok(list(&squeue, out, &mut table, squeue.rows(views))?)
    })
}

struct Squeue<'a> {
    options: &'a Options,
    selection: Selection,
    /// Asked for only if the listing tells of it.
    cluster: ClusterView,
    accounts: Option<Accounts>,
}

impl<'a> Squeue<'a> {
    fn new(options: &'a Options, selection: Selection) -> Self {
        Self { options, selection, cluster: Default::default(), accounts: None }
    }

    fn rows(&self, views: Vec<JobView>) -> Vec<JobRow> {
        let context = Rc::new(Context {
            now: time::now(),
            cluster: self.cluster.name.clone(),
            keep_megabytes: self.options.has(Own::NoConvert),
            expand_patterns: self.options.has(Own::ExpandPatterns),
            task_list_room: self.options.task_list_room(),
            accounts: self.accounts.clone(),
        });
        let wanted = views.into_iter().filter(|view| self.selection.wants_owner_of(view));
        wanted.map(|view| JobRow::new(view, &context)).collect()
    }

    /// The waiting tasks of an array's record that were asked for.
    fn waiting_tasks(&self, row: &JobRow) -> Option<TaskSet> {
        let array = row.array.as_ref()?;
        Some(self.selection.wanted_tasks(array.array_id, array.waiting()?))
    }

    fn list_jobs(
        &self,
        out: &mut dyn Write,
        table: &mut Table<JobRow>,
        mut rows: Vec<JobRow>,
    ) -> io::Result<()> {
        if let Some(dialect) = self.options.common.dialect {
            return self.write_document(out, dialect, rows);
        }
        if self.options.has(Own::EachPartition) {
            let copies = rows.iter().flat_map(|row| {
                (0..row.partitions().len()).map(|at| JobRow { partition: Some(at), ..row.clone() })
            });
            rows = copies.filter(|row| self.selection.wants_one_of(row.partitions())).collect();
        }
        let each_task = self.options.has(Own::EachTask) || self.selection.names_tasks();
        if !each_task {
            rows = fold::waiting_tasks(rows);
        }
        for mut row in table.sort.apply(rows, JobRow::tie) {
            // Tasks are spelled out only now, so that millions of them take no memory.
            match each_task.then(|| self.waiting_tasks(&row)).flatten() {
                None => table.layout.write_row(out, &row)?,
                Some(tasks) => tasks.iter().try_for_each(|task| {
                    row.task = Some(task);
                    table.layout.write_row(out, &row)
                })?,
            }
            // Freeing the rows takes an eighth of a long listing, and the exit frees them at once.
            if self.options.common.iterate.is_none() {
                std::mem::forget(row);
            }
        }
        Ok(())
    }

    fn write_document(
        &self,
        out: &mut dyn Write,
        dialect: Dialect,
        mut rows: Vec<JobRow>,
    ) -> io::Result<()> {
        rows.sort_by_key(|row| row.id);
        let name = &self.cluster.name;
        if !self.options.has(Own::OnlyState) {
            let jobs = json::Jobs::new(&self.cluster);
            return dialect.write(
                out,
                Subject::Jobs,
                name,
                rows.iter().map(|row| jobs.job(&row.view)),
            );
        }
        let waiting = Vec::from_iter(rows.iter().map(|row| self.waiting_tasks(row)));
        let states = rows.iter().zip(&waiting).flat_map(|(row, waiting)| {
            let tasks =
                waiting.iter().flat_map(TaskSet::iter).map(|task| format!("{}_{task}", row.id));
            let ids = tasks.chain(waiting.is_none().then(|| row.full_id().to_string()));
            ids.map(|id| object! { "job_id": id, "state": [row.state.word()] })
        });
        dialect.write(out, Subject::JobStates, name, states)
    }

    fn list_steps(
        &self,
        out: &mut dyn Write,
        table: &mut Table<StepRow>,
        rows: Vec<JobRow>,
    ) -> io::Result<()> {
        let named = &self.selection.steps;
        let is_wanted = |row: &StepRow| {
            named.is_empty() || named.iter().any(|(job, step)| row.is_named(job, step))
        };
        let steps = rows.iter().flat_map(StepRow::all_of).filter(is_wanted).collect();
        let steps = table.sort.apply(steps, |a, b| a.id_order().cmp(&b.id_order()));
        if let Some(dialect) = self.options.common.dialect {
            let objects = steps.iter().map(StepRow::json);
            return dialect.write(out, Subject::Steps, &self.cluster.name, objects);
        }
        steps.iter().try_for_each(|step| table.layout.write_row(out, step))
    }
}
