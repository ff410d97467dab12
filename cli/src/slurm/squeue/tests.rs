use std::collections::BTreeSet;
use std::sync::Arc;

use skerry_model::{JobState, Megabytes, MemoryRequest, Reason};

use super::*;
use crate::slurm::display::fixtures::{array, killed, start, waiting, words};
use crate::slurm::table::Variables;

const NO_VARIABLES: Variables = |_| None;

fn select(options: &Options) -> Outcome<Selection> {
    Selection::new(options, &mut Client::through(Vec::new()).unwrap())
}

fn write_jobs(options: &Options, out: &mut dyn Write, views: Vec<JobView>) -> io::Result<()> {
    let squeue = Squeue::new(options, select(options).unwrap());
    let mut table = Table::new(options, JOB_COLUMNS, "job").unwrap();
    squeue.list_jobs(out, &mut table, squeue.rows(views))
}

fn listed_with(variables: Variables, line: &[&str], views: Vec<JobView>) -> Vec<String> {
    let mut out = Vec::new();
    write_jobs(&Options::read(&words(line), variables).unwrap(), &mut out, views).unwrap();
    String::from_utf8(out).unwrap().lines().map(String::from).collect()
}

fn listed(line: &[&str], views: Vec<JobView>) -> Vec<String> {
    listed_with(NO_VARIABLES, line, views)
}

fn plain(id: u32) -> JobView {
    waiting(id, |_, _, _| {})
}

fn running(id: u32) -> JobView {
    waiting(id, |job, _, _| start(job, &["n1"]))
}

#[test]
fn no_two_columns_share_a_code_or_a_name() {
    let names = JOB_COLUMNS.iter().flat_map(|column| column.names.split('|'));
    let codes = JOB_COLUMNS.iter().filter_map(|column| column.code.map(String::from));
    let all = Vec::from_iter(names.map(str::to_lowercase).chain(codes));
    assert_eq!(BTreeSet::from_iter(&all).len(), all.len());
}

#[test]
fn a_brief_listing_fills_every_column_but_those_of_the_process() {
    let job = |id: u32, name: &str| {
        let mut view = waiting(id, |job, _, _| job.submitted.0 += 5000 * i64::from(id));
        let spec = Arc::make_mut(&mut Arc::make_mut(&mut view.job).spec);
        let (process, text) = (&mut spec.process, || skerry_model::Text::from("/x"));
        [
            process.command,
            process.work_dir,
            process.stdin,
            process.stdout,
            process.stderr,
            process.submit_host,
        ] = std::array::from_fn(|_| text());
        (process.submit_session, spec.name) = (9, name.into());
        JobView { priority: id, ..view }
    };
    let mut views = vec![job(1, "a"), job(2, "a"), job(3, "b"), job(4, "a"), running(5)];
    let shared = views[0].job.spec.resources.clone();
    views.iter_mut().for_each(|it| {
        Arc::make_mut(&mut Arc::make_mut(&mut it.job).spec).resources = shared.clone()
    });
    views[3].reason = Reason::Licenses;
    let (mut writer, mut reader, mut page) =
        <(skerry_proto::brief::Writer, skerry_proto::brief::Reader, _)>::default();
    views.iter().for_each(|view| _ = writer.add(&mut page, view.clone(), |_| {}));
    assert_eq!((page.jobs.len(), page.alike.len()), (3, 2));
    reader.read(page).unwrap();
    reader.jobs.sort_by_key(|view| view.job.id);

    let context = Rc::default();
    let texts = |column: &Column<JobRow>, views: &[JobView]| {
        Vec::from_iter(views.iter().map(|view| column.text(&JobRow::new(view.clone(), &context))))
    };
    let differing =
        JOB_COLUMNS.iter().filter(|column| texts(column, &views) != texts(column, &reader.jobs));
    assert_eq!(Vec::from_iter(differing.map(|column| column.names)), OF_THE_PROCESS);
}

#[test]
fn notme_leaves_out_only_the_callers_jobs() {
    let of = |id, uid| waiting(id, |job, _, _| Arc::make_mut(&mut job.owner).uid.0 = uid);
    let own = nix::unistd::getuid().as_raw();
    assert_eq!(listed(&["--notme", "-o%i"], vec![of(1, own), of(2, own + 1)]), ["2"]);
}

#[test]
fn the_default_layout_is_slurms() {
    assert_eq!(
        listed(&[], vec![array(4, "1-20%2"), killed(5)]),
        [
            "                 5       gpu    train    alice  F       1:05      2 (RaisedSignal:9(Killed))",
            "        4_[1-20%2]       gpu    train    alice PD       0:00      1 (Priority)",
        ]
    );
}

#[test]
fn jobs_go_by_partition_state_and_priority() {
    let debug = waiting(6, |_, spec, _| spec.partitions = vec!["debug".into()]);
    let urgent = JobView { priority: 9, ..plain(3) };
    let views = || vec![running(1), running(2), urgent.clone(), plain(4), plain(10), debug.clone()];
    assert_eq!(listed(&["-o%i"], views()), ["6", "3", "10", "4", "1", "2"]);
    assert_eq!(listed(&["-o%i", "-S-t,-i"], views()), ["2", "1", "10", "6", "4", "3"]);
}

#[test]
fn requests_and_allocations_are_spelled_as_slurm_does() {
    let asking = waiting(1, |_, _, resources| {
        resources.memory = Some(MemoryRequest::PerCpu(Megabytes(1536)));
        resources.gres_per_node = vec!["gpu:a100:2".parse().unwrap()];
        resources.gpus_per_task = Some("gpu:1".parse().unwrap());
        (resources.cpus_per_task, resources.tasks_per_node) = (Some(3), Some(2));
    });
    assert_eq!(listed(&["-Otres:"], vec![killed(2)]), ["cpu=4,mem=4G,node=2,billing=4,gres/gpu=4"]);
    let fields = "-OMinMemory:|,MinCPUs:|,tres-per-node:|,tres-per-task:|,tres-alloc:|,TimeLeft:";
    assert_eq!(
        listed(&[fields, "-Si"], vec![asking.clone(), killed(2)]),
        [
            "1.50G|6|gres/gpu:a100:2|cpu=3,gres/gpu=1|cpu=1,mem=1G,node=1,billing=1|1:30:00",
            "2G|1|N/A|N/A|cpu=4,mem=4G,node=2,billing=4,gres/gpu=4|1:28:55",
        ]
    );
    assert_eq!(listed(&["-o%m", "--noconvert"], vec![asking]), ["1536M"]);
}

#[test]
fn a_reason_names_the_missing_nodes_and_can_be_explained() {
    let view = JobView {
        reason: Reason::ReqNodeNotAvail,
        unavailable_nodes: Arc::new("n[3-4]".parse().unwrap()),
        explanation: "n3 is down".into(),
        ..plain(1)
    };
    assert_eq!(
        listed(&["-OReason:|,Explanation:"], vec![view]),
        ["ReqNodeNotAvail, UnavailableNodes:n[3-4]|n3 is down"]
    );
}

#[test]
fn a_completing_job_shows_the_nodes_that_it_is_still_on() {
    let view = waiting(1, |job, _, _| {
        start(job, &["n1", "n2", "n3"]);
        job.state = JobState::Completing;
        job.run.as_mut().unwrap().shares[0].released = true;
    });
    assert_eq!(listed(&["-o%t %D %R"], vec![view]), ["CG 2 n[2-3]"]);
}

#[test]
fn users_text_cannot_forge_a_row() {
    let view = waiting(1, |_, spec, _| spec.name = "a\n2 \x1b[2J".into());
    assert_eq!(listed(&["-o%j"], vec![view]), [r"a\n2 \x1b[2J"]);
}

#[test]
fn file_patterns_are_expanded_on_request() {
    let fields = "-OStdOut:|,StdErr:";
    assert_eq!(listed(&[fields], vec![plain(7)]), ["/scratch/slurm-%j.out|(null)"]);
    assert_eq!(
        listed(&[fields, "--expand-patterns"], vec![plain(7)]),
        ["/scratch/slurm-7.out|(null)"]
    );
}

#[test]
fn waiting_tasks_are_folded_abridged_or_spelled_out() {
    let id = |variables, tasks| listed_with(variables, &["-o%i"], vec![array(4, tasks)]).concat();
    assert_eq!(id(NO_VARIABLES, "0-20:5"), "4_[0,5,10,15,20]");
    assert_eq!(id(NO_VARIABLES, "1-60:2%2"), "4_[1-59:2%2]");
    let sparse = "1,4,7,10,13,16,19,22,25,28,31,99";
    assert_eq!(id(NO_VARIABLES, sparse), "4_[1,4,7,10,13,16,19,22,25,28,3");
    assert_eq!(
        id(|name| (name == "SLURM_BITSTR_LEN").then(|| "20".into()), sparse),
        "4_[1,4,7,10,13,16,1...]"
    );
    assert_eq!(
        id(|name| (name == "SLURM_BITSTR_LEN").then(|| "0".into()), sparse),
        format!("4_[{sparse}]")
    );

    assert_eq!(listed(&["-r", "-o%i %K"], vec![array(4, "1,3")]), ["4_1 1", "4_3 3"]);
    assert_eq!(
        listed(&["-j", "4_2,4_[8-20]", "-o%i"], vec![array(4, "1-9")]),
        ["4_2", "4_8", "4_9"]
    );
    assert_eq!(listed(&["-j", "4_2,4", "-o%i"], vec![array(4, "1-9")]), ["4_[1-9]"]);
}

#[test]
fn a_huge_array_streams_and_stops_when_its_reader_does() {
    let options = Options::read(&words(&["-r", "-o%i"]), NO_VARIABLES).unwrap();
    let mut room = [0; 8];
    let written = write_jobs(&options, &mut room.as_mut_slice(), vec![array(4, "0-4000000")]);
    assert_eq!(written.unwrap_err().kind(), io::ErrorKind::WriteZero);
    assert_eq!(&room, b"4_0\n4_1\n");
}

#[test]
fn a_waiting_job_can_have_a_line_for_each_partition() {
    let view = waiting(1, |_, spec, _| spec.partitions = vec!["gpu".into(), "debug".into()]);
    assert_eq!(listed(&["-o%P"], vec![view.clone()]), ["gpu,debug"]);
    assert_eq!(listed(&["-o%P", "-P"], vec![view.clone()]), ["debug", "gpu"]);
    assert_eq!(listed(&["-o%P", "-P", "-pgpu"], vec![view]), ["gpu"]);
}

#[test]
fn steps_can_be_picked_by_name() {
    let options = Options::read(&words(&["-o%i %N", "-s", "2.batch,1.0"]), NO_VARIABLES).unwrap();
    let squeue = Squeue::new(&options, select(&options).unwrap());
    let (mut table, mut out) = (Table::new(&options, STEP_COLUMNS, "step").unwrap(), Vec::new());
    squeue.list_steps(&mut out, &mut table, squeue.rows(vec![running(1), running(2)])).unwrap();
    assert_eq!(out, b"2.batch n1\n");
}

#[test]
fn the_command_line_overrides_the_variables() {
    let variables: Variables = |name| match name {
        "SQUEUE_FORMAT" => Some("%i:%j".into()),
        "SQUEUE_SORT" => Some("i".into()),
        _ => None,
    };
    let views = || vec![plain(1), plain(2)];
    assert_eq!(listed_with(variables, &[], views()), ["1:train", "2:train"]);
    assert_eq!(listed_with(variables, &["-o%i", "--sort=-i"], views()), ["2", "1"]);
}

#[test]
fn filters_become_the_controllers() {
    let selection = |line| select(&Options::read(&words(line), NO_VARIABLES)?);
    let filter = selection(&["--job", "1,2.0", "-t", "pd,Running,CF", "-u0"]).unwrap().filter;
    assert_eq!(filter.jobs, ["1".parse().unwrap(), "2".parse().unwrap()]);
    assert_eq!(filter.states, [JobState::Pending, JobState::Running]);
    assert_eq!(filter.users, [skerry_model::Uid(0)]);
    assert!(selection(&["-n", "TRAIN"]).unwrap().filter.admits(&plain(1).job));
    assert!(!selection(&["-R", "night"]).unwrap().filter.admits(&plain(1).job));
    // An empty list must not turn into no filter at all.
    for line in [&["-t", "CF"], &["-j", ""], &["-n", ","], &["-R", ""]] {
        assert!(selection(line).unwrap().is_hopeless, "{line:?}");
    }
    for (line, message) in [
        (&["-j", "abc"], "Invalid job id: abc"),
        (&["-j", "4294967297"], "Invalid job id: 4294967297"),
        (&["-t", "sleeping"], "Invalid job state specified: sleeping"),
        (&["-s", "1"], "Invalid job_step id: 1.??"),
        (&["-h", "1"], "Unrecognized option: 1"),
        (&["-i", "0"], "--iterate=0"),
        (&["-h", "--yaml=v1"], "unknown data parser v1: the versions are v0.0.40 to v0.0.42"),
    ] {
        assert_eq!(selection(line).err().unwrap().lines[0], Line::error(message));
    }
}
