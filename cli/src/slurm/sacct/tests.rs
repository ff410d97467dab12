use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use skerry_model::{GpuUse, JobState, JobView, Megabytes, ResourceUsage, RunRecord};

use super::*;
use crate::slurm::display::fixtures::{STARTED, array, killed, start, waiting, words};

/// It is 22:13:20 on the day that the fixtures start, and then so many seconds.
fn at(seconds: u64) -> Timestamp {
    STARTED.plus(Duration::from_secs(seconds))
}

fn read(line: &str) -> Outcome<(Options, Selection)> {
    let options = Options::read(&words(&Vec::from_iter(line.split_whitespace())))?;
    let now = jiff::Timestamp::from_millisecond(at(600).0).unwrap().to_zoned(TimeZone::UTC);
    let selection = Selection::new(&options, &now)?;
    Ok((options, selection))
}

/// What `sacct -anP` prints of one job ten minutes after it started, the controller's part included.
fn printed(line: &str, view: JobView) -> String {
    let (options, mut selection) = read(&format!("-anP {line}")).unwrap();
    selection.query.until.get_or_insert(at(601));
    let Ok(Output::Table(table)) = options.output() else { panic!("no table") };
    let tracked = skerry_config::HistorySettings::default().tracked;
    let site = Site { tracked, ..Site::default() };
    let (units, task_list_room) = (options.units().unwrap(), TaskListRoom::default());
    let report = Report { table, units, expands_patterns: false, task_list_room, site: &site };
    let record = selection.query.admits(&view.job).then(|| RunRecord { view, steps: Vec::new() });
    let runs = record.into_iter().flat_map(|record| selection.runs_of(record, &site, at(600)));
    let lines = Vec::from_iter(runs.flat_map(|run| report.lines_of(&run).unwrap()));
    String::from_utf8(lines).unwrap().trim_end().into()
}

fn refusal(line: &str) -> String {
    let outcome = read(line).and_then(|(options, _)| options.units().and(options.output()));
    format!("{:?}", outcome.err().expect(line).lines)
}

#[test]
fn the_window_depends_on_whether_jobs_and_states_are_named() {
    let window = |line| {
        let query = read(line).unwrap().1.query;
        let offset = |time: Timestamp| time.seconds() - STARTED.seconds();
        (offset(query.since), query.until.map(offset))
    };
    assert_eq!(window(""), (-80_000, None));
    assert_eq!(window("-j1"), (-STARTED.seconds(), None));
    assert_eq!(window("-sR"), (600, None));
    assert_eq!(window("-j1 -sR"), window("-j1"));
    assert_eq!(window("-S 22:13:20"), (0, None));
    assert_eq!(window("-S 22:13:20 -sR"), (0, Some(1)));
    assert_eq!(window("-S 1114-22:13 -E now-1minute"), (-20, Some(540)));
    assert_eq!(window("-S now-1 -E now"), (599, None));
}

#[test]
fn a_state_matches_for_the_time_that_the_job_was_in_it() {
    // It waited for a minute, and ran for 65 seconds.
    let mut view = killed(7);
    let job = Arc::make_mut(&mut view.job);
    job.submitted = STARTED.minus(Duration::from_secs(60));
    job.eligible = Some(job.submitted);
    let states_between = |first: &str, last: &str| {
        let finds = |state: &&str| {
            !printed(&format!("-X -s {state} -S {first} -E {last}"), view.clone()).is_empty()
        };
        Vec::from_iter(["PD", "R", "S", "F", "CD", "OOM"].into_iter().filter(finds)).join(" ")
    };
    assert_eq!(states_between("22:00", "22:12"), "");
    assert_eq!(states_between("22:00", "22:13"), "PD");
    assert_eq!(states_between("22:14", "22:14"), "R");
    assert_eq!(states_between("22:14", "22:15"), "R F");
    assert_eq!(states_between("22:15", "now"), "");
}

#[test]
fn a_job_that_was_never_eligible_shows_only_when_named() {
    let held = || waiting(7, |_, _, _| {});
    assert_eq!(printed("", held()), "");
    assert_eq!(
        printed("-j7 -o JobID,Start,NodeList,AllocCPUS,NNodes", held()),
        "7|Unknown|None assigned|0|1"
    );
    assert_eq!(printed("-j7 -o JobID", array(7, "1-2%1")), "7_[1-2%1]");
    assert_eq!(printed("-j7 -o JobID --array", array(7, "1-2%1")), "7_1\n7_2");
}

#[test]
fn the_script_is_a_step_with_its_own_fate_and_usage() {
    let mut view = killed(7);
    let job = Arc::make_mut(&mut view.job);
    let (user_cpu, system_cpu) = (Duration::from_millis(61_250), Duration::from_secs(2));
    let usage = ResourceUsage { user_cpu, system_cpu, max_rss: 1536, ..Default::default() };
    job.ending.as_mut().unwrap().script_usage = Some(usage);
    job.run.as_mut().unwrap().shares[1].gpu_use =
        GpuUse::of_reading(Some(80), Some(Megabytes(2048)));
    assert_eq!(
        printed(
            "-o JobID,State,ExitCode,Elapsed,CPUTimeRAW,TotalCPU,MaxRSS,MaxRSSNode,AllocTRES",
            view.clone()
        ),
        "7|FAILED|0:9|00:01:05|260|01:03.250|||billing=4,cpu=4,gres/gpu=4,mem=4G,node=2\n\
         7.batch|CANCELLED|0:9|00:01:05|130|01:03.250|1.50M|n1|cpu=2,gres/gpu=2,mem=2G,node=1"
    );
    assert_eq!(
        printed("-o GPUUtil,GPUMem,TRESUsageInAve,TRESUsageInMax --units=K", view.clone()),
        "80|2097152K||\n||cpu=00:01:03,gres/gpuutil=80,mem=1536K|cpu=00:01:03,gres/gpumem=2097152K,mem=1536K"
    );
    assert_eq!(printed("-j 7.batch -o JobID", view.clone()), "7.batch");
    assert_eq!(printed("-j 7.0,7.extern -o JobID", view.clone()), "");
    assert_eq!(printed("-X -T -S 22:14 -E 22:14:10 -o ElapsedRaw", view), "10");
}

#[test]
fn time_suspended_is_not_elapsed() {
    let view = waiting(7, |job, _, _| {
        start(job, &["n1"]);
        let run = job.run.as_mut().unwrap();
        (run.time_suspended, run.suspension_changed) = (Duration::from_secs(20), Some(at(500)));
        job.state = JobState::Suspended;
    });
    assert_eq!(
        printed("-X -sS -o State,Elapsed,Suspended", view.clone()),
        "SUSPENDED|00:08:00|00:02:00"
    );
    assert_eq!(printed("-X -sR", view), "");
}

#[test]
fn the_rarer_filters_narrow_too() {
    for (line, is_found) in [
        ("-i 2-3 -I 4 -k 90 -g 2001", true),
        ("-i 1", false),
        ("-I 5-8", false),
        ("-k 60", false),
        ("-k 60 -K 2:00:00", true),
        ("-g 2002", false),
        ("-C a100", false),
        ("-F schedmain,None", true),
        ("-F SchedBackfill", false),
        ("-F None", false),
        ("--reason=Dependency", false),
    ] {
        assert_eq!(!printed(line, killed(7)).is_empty(), is_found, "{line}");
    }
}

#[test]
fn a_name_cannot_pass_for_the_delimiter() {
    let view = waiting(7, |_, spec, _| spec.name = "a,b|c\n".into());
    assert_eq!(printed("-j7 -o JobName", view.clone()), r"a,b\x7cc\n");
    assert_eq!(printed("-j7 -o JobName,JobID --delimiter=,", view), r"a\x2cb|c\n,7");
}

#[test]
fn a_long_list_of_tasks_is_abridged() {
    let squares = Vec::from_iter((2..40).map(|index| (index * index).to_string())).join(",");
    assert_eq!(printed("-j7 -o JobID", array(7, &squares)), format!("7_[{}...]", &squares[..60]));
}

#[test]
fn each_run_has_an_index_of_its_own() {
    let run = |restarts| waiting(33, |job, _, _| job.restarts = restarts);
    assert_eq!(printed("-j33 -o DBIndex,SLUID", run(0)), "33|s0000000000011");
    assert_eq!(printed("-j33 -o DBIndex,SLUID", run(1)), "4294967329|s0000004000011");
}

#[test]
fn every_field_has_a_cell() {
    assert_eq!(printed("-X -o all%5", killed(7)).split('|').count(), 118);
    assert_eq!(printed("-Xl", killed(7)).split('|').count(), 54);
}

#[test]
fn mistakes_are_named() {
    for (line, cause) in [
        ("7", "Unknown arguments"),
        ("-j x", "Bad job/step specified: x"),
        ("-j 7.x", "Bad step specified: 7"),
        ("-j 4294967296", "too large"),
        ("-s sleeping", "unrecognized job state"),
        ("-s CG", "not supported"),
        ("-S now+1hour", "is after end time"),
        ("-E 25:99", "Invalid time specification"),
        ("-i 3-2", "maximum below its minimum"),
        ("-N n[", "Invalid argument"),
        ("-o JobID,Nonsense", "Invalid field requested"),
        ("-l -o JobID", "mutually exclusive"),
        ("-B", "'-j' option"),
        ("--units=X", "Invalid unit type"),
        ("-c", "--completion is not supported: no completion log"),
        ("-F Sched", "Invalid job flag Sched"),
        ("-o reqgres%9", "ReqGRES has been removed, please use ReqTRES"),
        ("--yaml=v1", "unknown data parser v1"),
    ] {
        assert!(refusal(line).contains(cause), "{line}: {}", refusal(line));
    }
}
