//! `sattach`: joins the input and output of a running step.

use std::ffi::OsString;
use std::io::{self, Write};
use std::rc::Rc;
use std::sync::Arc;

use skerry_model::{ExitStatus, RefusalCode, Step, StepRef, Text, parse_number};
use skerry_proto::v1::Access;
use skerry_supervisor::stream::{FromStep, TaskEnd};
use tokio::task::LocalSet;

use super::failure::{Failure, Line, Outcome};
use super::getopt::{self, Operands, Opt, Takes, named};
use super::manual::Manual;
use super::step_io::{Lines, News, Nodes, Outlets, Reach, Tally, Writer};
use super::step_io::{feed, label, own_stream, shell_status};
use crate::client::{CallError, Client, Link};

const NAME: &str = "sattach";
const SYNOPSIS: &str = "Usage: sattach [options] <jobid.stepid>";
const SUMMARY: &str =
    "Shows a running step's recent and coming output, and passes input to its tasks.
Ctrl-C leaves the step running.";

#[rustfmt::skip]
const OPTIONS: &[Opt<()>] = &[
    named(&["label"], Some(b'l'), Takes::Nothing, "Start each line with its task's rank"),
    named(&["layout"], None, Takes::Nothing, "Only list the step's nodes and their tasks"),
    named(&["input-filter"], None, Takes::Value("RANK"), "Pass input only to this task, which must be alone on its node"),
    named(&["output-filter"], None, Takes::Value("RANK"), "Show only this task's output"),
    named(&["error-filter"], None, Takes::Value("RANK"), "Show only this task's errors"),
    named(&["quiet"], Some(b'Q'), Takes::Nothing, "Do not mention nodes on which nothing runs"),
    named(&["verbose"], Some(b'v'), Takes::Nothing, "Mention each task's end, also a good one"),
    named(&["help"], Some(b'h'), Takes::Nothing, "Show this help"),
    named(&["usage"], Some(b'u'), Takes::Nothing, "Show the usage in one line"),
    named(&["version"], Some(b'V'), Takes::Nothing, "Show the version"),
];

struct Wishes {
    label: bool,
    layout: bool,
    quiet: bool,
    verbose: bool,
    input: Option<u32>,
    output: Option<u32>,
    errors: Option<u32>,
}

pub fn manual() -> Manual {
    Manual::new(format!("{SYNOPSIS}\n{SUMMARY}"), OPTIONS)
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    let words = getopt::parse(OPTIONS, arguments, Operands::Mixed)
        .map_err(|message| getopt::usage_failure(NAME, message))?;
    let last =
        |name| words.options.iter().rfind(|(row, _)| row.name() == name).map(|(_, value)| value);
    let rank = |name| match last(name) {
        Some(Some(text)) => parse_number(&text.to_string_lossy())
            .map(Some)
            .map_err(|error| Failure::error(format!("--{name}: {error}"))),
        _ => Ok(None),
    };
    let [help, usage, version, label, layout, quiet, verbose] =
        ["help", "usage", "version", "label", "layout", "quiet", "verbose"]
            .map(|name| last(name).is_some());
    if help {
        writeln!(out, "{SYNOPSIS}\n\n{SUMMARY}\n")?;
        getopt::write_help(out, OPTIONS)?;
    } else if usage || version {
        writeln!(out, "{}", if usage { SYNOPSIS } else { crate::VERSION_LINE })?;
    } else {
        let (input, output, errors) =
            (rank("input-filter")?, rank("output-filter")?, rank("error-filter")?);
        let wishes = Wishes { label, layout, quiet, verbose, input, output, errors };
        return run(&named_step(&words.operands)?, &wishes, out);
    }
    Ok(0)
}

fn named_step(operands: &[OsString]) -> Outcome<StepRef> {
    let misuse = |text| Failure::error(text).and(Line::Bare(SYNOPSIS.into()));
    let [operand] = operands else {
        return Err(misuse("too many parameters").because("name one step"));
    };
    let named = operand.to_string_lossy().parse();
    named.map_err(|error| misuse("Failed to parse stepid from command line options").because(error))
}

fn unknown(error: CallError) -> Failure {
    Failure::of_call(&error, |text| Line::error(format!("Could not get job step info: {text}")))
}

fn run(named: &StepRef, wishes: &Wishes, out: &mut dyn Write) -> Outcome {
    let absent = |cause| unknown(CallError::Refused(RefusalCode::InvalidJobId.because(cause)));
    let number = named.number.ok_or_else(|| absent("a batch script writes to its files only"))?;
    let client = Client::new().map_err(unknown)?;
    let link = client.link();
    let (job, access) =
        client.block_on(link.reach_job(&named.job, Some(number))).map_err(unknown)?;
    let step = job.run.as_ref().and_then(|run| run.step(number));
    let step = step.ok_or_else(|| absent("that step is not running"))?;
    if wishes.layout {
        write_layout(step, out)?;
        return Ok(0);
    }
    client.block_on(LocalSet::new().run_until(watch(&link, step, access, wishes)))
}

fn write_layout(step: &Step, out: &mut dyn Write) -> io::Result<()> {
    let (tasks, nodes) = (step.tasks(), step.nodes());
    writeln!(out, "Job step layout:\n\t{tasks} tasks, {} nodes ({nodes})\n", nodes.len())?;
    for (place, share) in step.shares.iter().enumerate() {
        let ranks = String::from_iter(share.ranks.iter().map(|rank| format!("{rank} ")));
        writeln!(out, "\tNode {place} ({}), {} task(s): {ranks}", share.node, share.ranks.len())?;
    }
    Ok(())
}

fn outlets(step: &Step, wishes: &Wishes) -> io::Result<Outlets> {
    let (mut outlets, tasks) = (Outlets::default(), step.tasks());
    let streams = [
        (false, own_stream(io::stdout())?, wishes.output),
        (true, own_stream(io::stderr())?, wishes.errors),
    ];
    for (is_error, file, only) in streams {
        let (file, is_labelled) = (Arc::new(file), wishes.label);
        outlets.add_rest(is_error, move |rank| {
            let label = if is_labelled { label(rank, tasks) } else { Vec::new() };
            let lines = Lines::new(label, is_labelled || tasks > 1);
            only.is_none_or(|only| only == rank).then(|| (file.clone(), lines))
        });
    }
    Ok(outlets)
}

async fn watch(link: &Link, step: &Step, access: Access, wishes: &Wishes) -> Outcome {
    let reads = |rank| wishes.input.is_none_or(|only| only == rank);
    if step
        .shares
        .iter()
        .any(|share| share.ranks.iter().any(reads) && !share.ranks.iter().all(reads))
    {
        return Err(Failure::error("--input-filter cannot tell apart the tasks of one node"));
    }
    let writer = Writer::start(NAME, outlets(step, wishes)?, false)?;
    let (mut nodes, reach) =
        (Nodes::new(writer.clone()), Rc::new(Reach::new(link, step.id, access)));
    let mut readers = Vec::new();
    for share in &step.shares {
        if !share.released {
            let input = nodes.dial(&reach, &share.node, Vec::new());
            readers.extend(share.ranks.iter().any(reads).then_some(input));
        } else if !wishes.quiet {
            writer.say(Line::Named(format!("Node {}: no tasks running", share.node)));
        }
    }
    feed(own_stream(io::stdin())?, readers, writer.clone())?;
    let mut troubled = writer.clone();
    let status = tokio::select! {
        status = follow(&mut nodes, &writer, wishes) => status,
        () = troubled.failing() => 1,
    };
    writer.flush().await;
    Ok(status.max(writer.trouble().is_some().into()))
}

async fn follow(nodes: &mut Nodes, writer: &Writer, wishes: &Wishes) -> u8 {
    let (mut tally, mut is_whole) = (Tally::default(), true);
    while let Some((place, news)) = nodes.next().await {
        let node = nodes.get(place).map_or("", |node| &node.name);
        match news {
            News::Heard(FromStep::TaskEnded(end @ TaskEnd { rank, .. })) => {
                match tally.add(node, end) {
                    ExitStatus { code: 0, signal: 0 } if !wishes.verbose => {}
                    ExitStatus { code: 0, signal: 0 } => {
                        writer.say(Line::Named(format!("task {rank} completed")))
                    }
                    ExitStatus { code, signal: 0 } => {
                        writer.say(Line::error(format!("task {rank} exited with exit code {code}")))
                    }
                    ExitStatus { signal, .. } => {
                        writer.say(Line::error(format!("task {rank} killed by signal {signal}")))
                    }
                }
            }
            News::Heard(FromStep::Notice(text)) => {
                writer.say(Line::Bare(Text::from(text.trim_ascii_end()).to_string()))
            }
            News::Gone(Err(cause)) => {
                is_whole = false;
                writer.say(Line::error(format!("{node}: {cause}")));
            }
            News::Heard(_) | News::Gone(Ok(_)) => {}
        }
    }
    shell_status(tally.worst()).max((!is_whole).into())
}
