//! A job that waits no more: how it is getting on, or why it ended.

use serde_json::json;
use skerry_model::prose::{count, duration};
use skerry_model::{Ending, ExitStatus, Job, JobState, JobView, Reason, Step, Timestamp};

use super::answer::{Answer, latest_end, moment};
use super::usage;
use crate::slurm::display::job::describe_signal;
use crate::slurm::display::time::timestamp;
use crate::slurm::display::user_name;

/// So many of the steps that did not succeed are named.
const NAMED_STEPS: usize = 5;

fn exit_words(exit: ExitStatus) -> String {
    match exit {
        ExitStatus { signal: 0, code: 127 } => {
            "exited with code 127, which usually means that a command was not found".into()
        }
        ExitStatus { signal: 0, code } => format!("exited with code {code}"),
        ExitStatus { signal, .. } => {
            format!("was ended by signal {signal} ({})", describe_signal(signal))
        }
    }
}

fn lack_of_memory(job: &Job) -> String {
    let shares = job.run.iter().flat_map(|run| &run.shares);
    match shares.map(|share| share.memory.0).filter(|&given| given > 0).min() {
        Some(given) => format!(
            "it ran out of memory, of which it had {given} MB on a node. Ask for more with --mem"
        ),
        None => "it ran out of memory".into(),
    }
}

fn why_ended(view: &JobView, ending: &Ending) -> String {
    let job = &view.job;
    let told = Some(ending.explanation.to_string()).filter(|told| !told.is_empty());
    let by = ending.cancelled_by.map(|uid| format!(" by {}", user_name(uid))).unwrap_or_default();
    let (what, cause) = match ending.state {
        JobState::Completed => ("completed".into(), None),
        JobState::Cancelled => (format!("was cancelled{by}"), None),
        JobState::Timeout => {
            let limit = view
                .time_limit
                .duration()
                .map(|it| format!("it reached its time limit of {}", duration(it)));
            ("was stopped".into(), limit)
        }
        JobState::Deadline => ("was given up".into(), None),
        JobState::Preempted => ("was stopped".into(), Some("it was preempted".into())),
        JobState::NodeFail => ("was lost".into(), Some("one of its nodes failed".into())),
        JobState::OutOfMemory => ("failed".into(), Some(lack_of_memory(job))),
        JobState::Requeued => ("was requeued".into(), None),
        _ => ("failed".into(), Some(format!("it {}", exit_words(ending.exit)))),
    };
    // An agent's remark adds to an exit status. The scheduler's says more than a state does.
    let cause = match (cause, told) {
        (Some(exit), Some(told)) if ending.state == JobState::Failed => {
            Some(format!("{exit} ({told})"))
        }
        (usual, told) => told.or(usual),
    };
    let unstarted = if job.run.is_none() { ", before it had started" } else { "" };
    let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
    format!("{what} at {}{unstarted}{cause}.", timestamp(ending.at))
}

/// A whole sentence. None for a job that has not ended.
pub fn how_it_ended(view: &JobView) -> Option<String> {
    Some(Answer::new(view, &why_ended(view, view.job.ending.as_deref()?)).text())
}

fn how_it_goes(view: &JobView, now: Timestamp) -> String {
    let (job, Some(run)) = (&view.job, &view.job.run) else { return "has not started.".into() };
    let preemptor = run.preemption.map(|it| it.by);
    match (job.state, preemptor, latest_end(view)) {
        (JobState::Suspended, Some(by), _) => format!("is suspended to make room for job {by}."),
        (JobState::Suspended, ..) => "is suspended until an administrator resumes it.".into(),
        _ if view.reason == Reason::Prolog => {
            "has its nodes, and waits for the site's prolog to end.".into()
        }
        (.., Some((at, how))) => format!("is running, and {how} {}.", moment(at, now)),
        _ => "is running, and has no time limit.".into(),
    }
}

fn tell_steps(answer: &mut Answer, job: &Job, steps: &[Step]) {
    let failed = Vec::from_iter(
        steps.iter().filter(|it| it.state.is_finished() && it.state != JobState::Completed),
    );
    let facts = failed.iter().take(NAMED_STEPS).map(|step| {
        json!({ "step": step.id.number.0, "state": step.state.word(), "exit_code": step.exit.code, "signal": step.exit.signal })
    });
    answer.fact("failed_steps", json!({ "count": failed.len(), "steps": Vec::from_iter(facts) }));
    let items = failed.iter().take(NAMED_STEPS).map(|step| {
        let what = match step.state {
            JobState::Failed => exit_words(step.exit),
            JobState::OutOfMemory => "ran out of memory".into(),
            state if step.explanation.is_empty() => format!("ended as {state}"),
            state => format!("ended as {state}: {}", step.explanation),
        };
        format!("step {}.{} ({}) {what}", job.id, step.id.number.0, step.name)
    });
    if !failed.is_empty() {
        answer.list(
            format!(
                "Of its {}, {} did not succeed:",
                count(steps.len() as u64, "step"),
                failed.len()
            ),
            items,
        );
    }
}

pub fn answer(view: &JobView, steps: &[Step], now: Timestamp) -> Answer {
    let job = &view.job;
    let ending = job.ending.as_deref();
    let mut answer =
        Answer::new(view, &ending.map_or_else(|| how_it_goes(view, now), |it| why_ended(view, it)));
    answer.fact("start", job.started().map(Timestamp::seconds));
    answer.fact("end", job.ended().map(Timestamp::seconds));
    answer.fact("exit_code", ending.map(|it| it.exit.code));
    answer.fact("signal", ending.map(|it| it.exit.signal));
    let waited = job.started().or(job.ended()).unwrap_or(now).since(job.submitted);
    answer.fact("waited_seconds", waited.as_secs());
    let Some(run) = &job.run else { return answer };
    answer.fact("nodes", run.nodes().to_string());
    answer.say(format!(
        "It started on {} at {}, after a wait of {}.",
        run.nodes(),
        timestamp(run.started),
        duration(waited)
    ));
    if job.restarts > 0 {
        answer.say(format!(
            "It had been requeued {}; sacct -D shows the earlier runs.",
            count(job.restarts, "time")
        ));
    }
    let [_, _, errors] = job.stream_paths();
    let has_output = job.spec.kind == skerry_model::JobKind::Batch && !errors.is_empty();
    if has_output && ending.is_some_and(|it| it.state == JobState::Failed) {
        answer.say(format!("Its error output went to {errors}."));
    }
    tell_steps(&mut answer, job, steps);
    usage::tell(&mut answer, view, run, steps, now);
    answer
}
