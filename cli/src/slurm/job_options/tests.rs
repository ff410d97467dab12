use std::collections::BTreeSet;

use skerry_model::{
    GresRequest, MailEvent, Megabytes, MemoryRequest, NodeRange, Resources, Signal,
};

use super::*;
use crate::slurm::failure::Line;

/// Words before the options, such as `A=1`, are variables.
fn settle(line: &str) -> Result<(Request, Vec<Line>), Rejection> {
    let (assignments, words) = line.split_at(line.find('-').unwrap_or(line.len()));
    let variables =
        assignments.split_whitespace().filter_map(|word| word.split_once('=')).collect();
    let words = Vec::from_iter(words.split_whitespace().map(OsString::from));
    let (options, mut draft) = (Options::of(Submitter::Sbatch), Draft::default());
    options.apply_variables(&variables, &mut draft)?;
    draft.apply_words(&options.split(&words)?, Source::CommandLine)?;
    Ok((draft.settle(&variables)?, draft.notices))
}

fn resources(line: &str) -> Resources {
    Resources::clone(&settle(line).unwrap().0.spec.resources)
}

fn exported(line: &str) -> String {
    String::from_utf8(settle(line).unwrap().0.environment.variables.join(&b' ')).unwrap()
}

/// The status, and the first line or the refusal's detail and message.
fn rejection(line: &str) -> (u8, String) {
    match settle(line).err().unwrap_or_else(|| panic!("{line} was accepted")) {
        Rejection::Refused(refusal) => (1, format!("{} {}", refusal.detail, refusal.code)),
        Rejection::Failed(Failure { lines, status }) => (status, format!("{:?}", lines[0])),
    }
}

#[test]
fn names_letters_and_variables_are_unique() {
    for submitter in [Submitter::Sbatch, Submitter::Salloc, Submitter::Srun] {
        let mut seen = BTreeSet::new();
        for row in Options::of(submitter).rows {
            let names = row.long.iter().map(|name| name.to_string());
            let letter = row.short.map(|letter| char::from(letter).to_string());
            let variables =
                row.meaning.variables.iter().filter_map(|variable| variable.name(submitter));
            names
                .chain(letter)
                .chain(BTreeSet::from_iter(variables))
                .for_each(|name| assert!(seen.insert(name.clone()), "{name}"));
            assert!(!row.help.is_empty(), "{}", row.name());
        }
    }
}

#[test]
fn help_names_every_option_and_the_manual_every_absent_one() {
    let (options, mut help) = (Options::of(Submitter::Sbatch), Vec::new());
    options.write_help(&mut help).unwrap();
    let help = String::from_utf8(help).unwrap();
    let listed = BTreeSet::from_iter(help.split([' ', '\n', '=', '[']));
    for row in &options.rows {
        let name = format!("--{}", row.name());
        assert!(listed.contains(name.as_str()), "{name}");
        if matches!(row.meaning.support, Support::Needless | Support::Unsupported) {
            assert!(
                include_str!("../../../../docs/sbatch.md").contains(&format!("`{name}`")),
                "{name}"
            );
        }
    }
}

#[test]
fn options_reach_the_request() {
    let (request, notices) = settle(
        "--part=a,b -a 0-3 -d afterok:1 -H --nice -k --signal=B:usr1@30 --propagate=stack,RLIMIT_NOFILE \
         --mail-type=END --mail-type=begin",
    )
    .unwrap();
    let (spec, warning) = (&request.spec, request.spec.warning.unwrap());
    assert_eq!(
        (request.array.as_deref(), &*request.dependency, request.hold),
        (Some("0-3"), "afterok:1", true)
    );
    assert_eq!(
        (spec.partitions.join("+"), spec.nice, spec.survive_node_failure),
        ("a+b".into(), 100, true)
    );
    assert_eq!(
        (warning.signal, warning.seconds_before, warning.batch_only),
        (Signal(10), 30, true)
    );
    assert_eq!(spec.process.propagate.as_deref().unwrap(), ["STACK", "NOFILE"]);
    assert_eq!(spec.mail_events, [MailEvent::Begin, MailEvent::End]);
    assert_eq!((request.environment.limits.len(), notices), (10, Vec::new()));
}

#[test]
fn spellings_of_one_request_agree() {
    for (one, other) in [
        ("-n2 --tres-per-task=cpu=4,gres/gpu:a100=1", "-n2 -c4 --gpus-per-task=a100:1"),
        ("--gres=gpu:4 --gpus-per-node=4", "--gres=gpu:4"),
        ("-N2 -B 2-4:3:*", "-N2 -n12 --sockets-per-node=2 --cores-per-socket=3"),
        ("--hint=nomultithread", "--threads-per-core=1"),
        ("SLURM_HINT=nomultithread --threads-per-core=2", "--threads-per-core=2"),
        ("-N2 --gpus-per-task=1", "-N2 -n2 --gpus-per-task=1"),
        ("-N2-4 -n3", "-N2-3 -n3"),
        ("-N1-6:2", "-N5,1,3"),
        ("-N1,2-4", "-N-4"),
        ("-N1,3 -N2", "-N2"),
        ("-N2 -G a100:4,v100:2", "-N2 --gpus-per-node=a100:2,v100:1"),
        ("-n3 --tres-per-task=license/a=2", "-n3 -L a:6"),
        (
            "-N2 --tasks-per-node=3 --tres-per-task=gres/ssd=2",
            "-N2 --tasks-per-node=3 --gres=ssd:6",
        ),
        ("-m arbitrary -c2 -w n1,n[2,3]*3,n4", "-w n[1-4] -N4 -n8 -c2 --mincpus=6"),
        ("--hint=multithread,compute_bound", "--threads-per-core=1"),
        ("--profile=task --acctg-freq=5 --wait-all-nodes=1 --cpu-freq=low-high:OnDemand", ""),
        ("-w n2,n1,n2", "-w n[1-2]"),
        ("-m arbitrary -w n1,n1,n2,n2", "-w n1,n2 -n4 --tasks-per-node=2"),
        ("SBATCH_EXCLUSIVE= SBATCH_OVERCOMMIT=yes SBATCH_SPREAD_JOB=0", "--exclusive -O"),
    ] {
        assert_eq!(resources(one), resources(other), "{one}");
    }
    assert_eq!(resources("-G a100:2").gpus_per_job, Some(GresRequest::gpus(Some("a100"), 2)));
}

#[test]
fn a_variable_gives_way_to_a_rival_option() {
    let memory = resources("SBATCH_MEM_PER_NODE=3G --mem-per-cpu=2G").memory;
    assert_eq!(memory, Some(MemoryRequest::PerCpu(Megabytes(2048))));
    assert_eq!(resources("SBATCH_CPUS_PER_GPU=3 -c2 -G1"), resources("-c2 -G1"));
    assert_eq!(resources("SBATCH_TRES_PER_TASK=cpu=3 -c2"), resources("-c2"));
}

#[test]
fn fewer_tasks_than_nodes_shrink_the_job_with_a_warning() {
    let (request, notices) = settle("-N4 -n2").unwrap();
    assert_eq!(request.spec.resources.nodes, Some(NodeRange { min: 2, max: 2 }));
    assert_eq!(notices, [Line::warning("can't run 2 processes on 4 nodes, setting nnodes to 2")]);
    assert_eq!(settle("-Q -N4 -n2").unwrap().1, []);
}

#[test]
fn an_unknown_mail_type_beside_a_known_one_draws_a_warning() {
    let (request, notices) = settle("--mail-type=END,ABORT").unwrap();
    assert_eq!(request.spec.mail_events, [MailEvent::End]);
    assert_eq!(notices, [Line::warning("\"ABORT\" is not a mail type, and is ignored")]);
    assert_eq!(rejection("--mail-type=ABORT").0, 255);
}

#[test]
fn mistakes_get_slurms_words_and_status() {
    for (line, status, words) in [
        ("--mem=1.5G", 255, "Invalid --mem specification"),
        ("SBATCH_TIMELIMIT=1h", 255, "Invalid --time specification"),
        ("--nodes=two", 255, "is not a valid node count"),
        ("-N3-2", 255, "Maximum node count 2 is less than minimum node count 3"),
        ("-N0", 1, "Node count specification invalid"),
        ("-c0", 1, "Invalid numeric value"),
        ("-c65537", 1, "Numeric argument (65537) too large for --cpus-per-task."),
        ("-n4294967297", 1, "too large for --ntasks."),
        ("-N65536 -B 256:256", 1, "too many tasks"),
        ("--nice=2147483646", 255, "out of range"),
        ("--signal=USR1@70000", 255, "Invalid --signal specification"),
        ("--me=1", 255, "is ambiguous"),
        ("--mcs-label=a", 255, "--mcs-label is not supported"),
        ("--exclusive=topo", 255, "--exclusive=topo is not supported"),
        ("--mem=1G --mem-per-gpu=1G", 1, "fatal: --mem, --mem-per-cpu, and --mem-per-gpu"),
        ("SBATCH_MEM_PER_NODE=1 SBATCH_MEM_PER_CPU=1", 1, "fatal: SLURM_MEM_PER_CPU"),
        ("-G1 -c2 --cpus-per-gpu=2", 1, "fatal: --cpus-per-task"),
        ("-s --exclusive", 1, "fatal: --exclusive and --oversubscribe"),
        ("-N2 -G1", 1, "--gpus < -N"),
        ("-w n1,n2 -G1", 1, "--gpus < -N"),
        ("-n4 --ntasks-per-node=1 -G2", 1, "--gpus < -N"),
        ("-N2 --ntasks-per-node=1 --gpus-per-task=1 -G4", 1, "requested tasks differ"),
        ("--gres=gpu:a100:4 --gpus-per-node=4", 1, "with and without type"),
        ("-G5 --gpus-per-node=2", 1, "--gpus is not multiple of"),
        ("-G4 --gpus-per-node=2 -N3", 1, "required nodes (2)"),
        ("--gpus-per-task=1", 1, "used without either --gpus or -n"),
        ("--ntasks-per-gpu=2 -n3", 1, "has to be a multiple"),
        ("--mem-per-gpu=2G", 1, "gres/gpu:2048 but did not request any GPU"),
        ("-C a&&", 1, "Invalid feature specification"),
        ("-x n[1", 1, "Invalid node name specified"),
        ("-w n[1", 1, "fatal: Invalid node list specified"),
        ("-x n[1-9999999999]", 1, "limit of 1000000 hosts"),
        ("--hint=nomultithread,x", 1, "unrecognized --hint argument \\\"x"),
        ("-N1,x", 255, "x\\\" is not a valid node count"),
        ("-N2:2", 255, "is not a valid node count"),
        ("-N1-4000000000:2", 255, "is not a valid node count"),
        ("--priority=-1", 255, "Priority must be >= 0"),
        ("--priority=4294967294", 255, "Priority must be < 4294967294"),
        ("--acctg-freq=task=5,x=5", 255, "Invalid --acctg-freq specification: x=5"),
        ("--profile=x", 255, "invalid --profile=x option"),
        ("--delay-boot=x", 255, "Invalid --delay-boot specification"),
        ("SBATCH_WAIT_ALL_NODES=2", 255, "Invalid --wait-all-nodes specification"),
        ("--cpu-freq=low-high", 255, "You must explicitly choose a governor"),
        ("--cpu-freq=high-low:ondemand", 255, "min cpu-frec (high) must be < max"),
        ("--cpu-freq=low:ondemand", 255, "illegal without max"),
        ("--ntasks-per-core=2 --threads-per-core=1", 1, "can not be bigger than"),
        ("-m arbitrary -w n1,n2 -N2", 1, "--nodes is incompatible"),
        ("--tres-per-task=mem=1", 1, "Invalid TRES for --tres-per-task: mem"),
        ("-N1-2 --tres-per-task=license/a=1", 255, "give --ntasks too"),
        ("-n4 --tres-per-task=gres/ssd=1", 255, "give --ntasks-per-node too"),
        ("-N2 -G a100:2,v100:1", 255, "a multiple of the number of nodes"),
        ("--tres-bind=gres/gpu:closest+gres/nic:closest", 255, "only GPUs are bound"),
        (&format!("-J {}", "x".repeat(1025)), 1, "limit of 1024 bytes"),
    ] {
        let (found_status, found) = rejection(line);
        assert!(found_status == status && found.contains(words), "{line}: {found_status} {found}");
    }
}

#[test]
fn export_chooses_the_variables() {
    for (option, expected, from_login) in [
        ("", "A=1 B=2 SLURM_X=3", false),
        ("--export=all", "A=1 B=2 SLURM_X=3", false),
        ("--export=NIL", "SLURM_EXPORT_ENV=NIL SLURM_X=3", false),
        ("--export=NONE", "SLURM_EXPORT_ENV=NONE SLURM_X=3", true),
        ("--export=A,C='x,y',D", "A=1 C='x,y' SLURM_EXPORT_ENV=A,C='x,y',D SLURM_X=3", true),
        ("--export=A=x=y,ALL", "A=x=y B=2 SLURM_EXPORT_ENV=A=x=y,ALL SLURM_X=3", false),
    ] {
        let line = format!("A=1 B=2 SLURM_X=3 {option}");
        assert_eq!(exported(&line), expected);
        assert_eq!(settle(&line).unwrap().0.spec.process.login_environment, from_login, "{option}");
    }
}

#[test]
fn step_defaults_are_exported_even_with_export_nil() {
    assert_eq!(
        exported("--export=NIL -m block:*,Pack --gpu-bind=closest --gpus-per-node=v100:4"),
        "SLURM_DISTRIBUTION=block:cyclic,pack SLURM_EXPORT_ENV=NIL SLURM_GPUS_PER_NODE=v100:4 \
         SLURM_TRES_BIND=gres/gpu:closest"
    );
    assert_eq!(exported("-m plane=2"), "SLURM_DISTRIBUTION=plane SLURM_DIST_PLANESIZE=2");
}

#[test]
fn files_give_nodes_and_variables() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let with_file = |option: &str, content: &str| {
        std::fs::write(file.path(), content).unwrap();
        format!("A=1 {option}={}", file.path().display())
    };
    assert_eq!(exported(&with_file("--export-file", "B=x\ny\0C=\0")), "B=x\ny C=");
    let hosts = "\u{feff}n3*2 # twice\r\n\r\nn[1-2]\r\n";
    assert_eq!(resources(&with_file("--nodefile", hosts)), resources("-w n[1-3]"));
    assert_eq!(resources(&with_file("--exclude", hosts)), resources("-x n[1-3]"));
    assert!(
        rejection(&with_file("--nodefile", "n1*99999999999")).1.contains("limit of 1000000 names")
    );
    assert!(rejection("--export-file=/dev/zero").1.contains("limit of 4 MiB"));
}
