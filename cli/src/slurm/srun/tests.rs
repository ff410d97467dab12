//! What a command line and the variables around it ask of a step.

use skerry_model::{Distribution, JobId, Megabytes, MemoryRequest, NodeRange};

use super::*;

/// What `sbatch -N2 --ntasks-per-node=2 -c2 --gpus-per-task=1 --mem=1G -J job` leaves.
const JOB: &str = "SLURM_JOB_NAME=job SLURM_JOB_NUM_NODES=2 SLURM_NTASKS=4 SLURM_NTASKS_PER_NODE=2 \
    SLURM_CPUS_PER_TASK=2 SLURM_TRES_PER_TASK=cpu=2,gres/gpu=1 SLURM_MEM_PER_NODE=1024 \
    SLURM_TRES_BIND=gres/gpu:per_task:1";

fn variables(text: &str) -> Variables {
    text.split_whitespace().filter_map(|pair| pair.split_once('=')).collect()
}

fn parts(line: &str, variables: &Variables, job: Option<JobId>) -> Vec<Part> {
    let options = Options::of(Submitter::Srun);
    let line = part::split(&options, &Vec::from_iter(line.split(' ').map(OsString::from))).unwrap();
    line.iter().map(|words| Part::read(&options, words, variables, job).unwrap()).collect()
}

fn in_job(options: &str, more: &str) -> Part {
    let variables = variables(&format!("{JOB} {more}"));
    parts(&format!("-Q {options} /bin/true").replace("  ", " "), &variables, Some(JobId(1)))
        .remove(0)
}

fn value_of(part: &Part, name: &str) -> Option<String> {
    let entries = part.environment.variables.iter().map(|entry| String::from_utf8_lossy(entry));
    entries.rev().find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.into()))
}

#[test]
fn the_number_of_tasks_follows_the_job_as_far_as_it_can() {
    for (options, nodes, tasks, per_node) in [
        ("", 2, Some(4), Some(2)),
        ("-n1", 1, Some(1), Some(2)),
        ("-N1", 1, None, Some(2)),
        ("-N1 --ntasks-per-node=1", 1, None, Some(1)),
        ("--ntasks-per-node=1", 2, Some(4), None),
    ] {
        let asked = in_job(options, "").step_request().resources;
        let nodes = Some(NodeRange { min: nodes, max: nodes });
        assert_eq!(
            (asked.nodes, asked.tasks, asked.tasks_per_node),
            (nodes, tasks, per_node),
            "{options}"
        );
    }
}

#[test]
fn an_option_displaces_the_variables_that_would_contradict_it() {
    let plain = in_job("", "SLURM_CPUS_PER_TASK=1");
    assert_eq!((plain.spec.resources.cpus_per_task, &plain.spec.name), (Some(1), &"true".into()));
    assert_eq!(value_of(&plain, "SLURM_TRES_PER_TASK").unwrap(), "cpu=1,gres/gpu=1");
    for (options, per_task, binding) in [
        ("", Some(1), "per_task:1"),
        ("--gpu-bind=closest", Some(1), "closest"),
        ("--accel-bind=gnv", Some(1), "verbose,closest"),
        ("--accel-bind=g --gpu-bind=none", Some(1), "none"),
        ("--gpus-per-task=2", Some(2), ""),
        ("--tres-per-task=gres/gpu=2", Some(2), ""),
        ("--gres=gpu:2", None, ""),
        ("--gres=none", None, ""),
    ] {
        let part = in_job(options, "");
        let each = part.spec.resources.gpus_per_task.as_ref().map(|gpus| gpus.amount());
        assert_eq!((each, part.step.gpu_bind.as_str()), (per_task, binding), "{options}");
    }
    let part = in_job("--mem-per-cpu=5", "");
    assert_eq!(part.spec.resources.memory, Some(MemoryRequest::PerCpu(Megabytes(5))));
    assert_eq!(value_of(&part, "SLURM_MEM_PER_NODE").unwrap(), "1024");
    assert_eq!(value_of(&part, "SLURM_MEM_PER_CPU"), None);
}

#[test]
fn an_exclusive_job_gives_its_own_step_what_the_counted_tasks_need() {
    for (options, exact) in [
        ("--exclusive -n2", true),
        ("--exclusive --ntasks-per-node=1", true),
        ("--exclusive -G2 --ntasks-per-gpu=1", true),
        ("--exclusive -N2", false),
        ("--exclusive=user -n2", false),
    ] {
        let part = parts(&format!("{options} true"), &Variables::default(), None).remove(0);
        assert_eq!(part.step_request().exact, exact, "{options}");
    }
}

#[test]
fn whole_yields_to_a_count_of_cpus_and_to_exact() {
    for (options, around, whole) in [
        ("--whole", "", true),
        ("--whole -c1", "", false),
        ("--whole", "SLURM_CPUS_PER_TASK=2", false),
        ("--whole -G1 --cpus-per-gpu=1", "", false),
        ("--exact", "SLURM_WHOLE=1", false),
    ] {
        let part = parts(&format!("-Q {options} true"), &variables(around), Some(JobId(1)));
        assert_eq!(part[0].step_request().whole, whole, "{options} {around}");
    }
}

#[test]
fn a_launchers_daemons_are_neither_charged_nor_bound() {
    let part = in_job("--external-launcher --ntasks-per-node=1 --ntasks=2", "");
    let request = part.step_request();
    assert!(request.overlap && request.whole && request.resources.memory.is_none());
    assert_eq!((part.step.cpu_bind.as_str(), part.step.gpu_bind.as_str()), ("none", "none"));
}

#[test]
fn the_layout_comes_from_the_option_or_the_job() {
    let listed = Distribution::Arbitrary(["b", "a", "b", "b"].map(String::from).into());
    for (options, more, expected) in [
        ("-m block:cyclic", "", Distribution::Block),
        ("-m cyclic:block", "", Distribution::Plane(1)),
        ("", "SLURM_DISTRIBUTION=plane SLURM_DIST_PLANESIZE=3", Distribution::Plane(3)),
        ("-m arbitrary -w b,a,b,b", "", listed.clone()),
        ("", "SLURM_DISTRIBUTION=arbitrary SLURM_ARBITRARY_NODELIST=b,a,b,b", listed),
    ] {
        assert_eq!(in_job(options, more).step_request().distribution, expected);
    }
    assert!(in_job("-m block,Pack", "").step_request().pack);
}

#[test]
fn export_all_keeps_the_callers_values() {
    let exported = |list: &str| {
        let part = parts(&format!("--export={list} true"), &variables("A=1 B=2"), None).remove(0);
        ["A", "B", "C"].map(|name| value_of(&part, name).unwrap_or_default()).join(",")
    };
    assert_eq!(["ALL,A=x,C=3", "A=x", "B", "NONE"].map(exported), ["1,2,3", "x,,", ",2,", ",,"]);
}

#[test]
fn later_parts_keep_some_options_and_lend_their_command() {
    let parts = parts("-l -n3 : -c2 echo a : hostname", &Variables::default(), None);
    let seen = parts.iter().map(|it| (it.step.label, it.spec.resources.tasks, it.command.len()));
    assert_eq!(Vec::from_iter(seen), [(true, Some(3), 2), (true, None, 2), (true, None, 1)]);
}

#[test]
fn a_component_has_its_own_shape() {
    let whole = variables(&format!("{JOB} SLURM_NTASKS_HET_GROUP_1=7"));
    let part = parts("true", &inherited::of_component(&whole, 1), Some(JobId(2))).remove(0);
    assert_eq!((part.spec.resources.tasks, part.spec.resources.cpus_per_task), (Some(7), None));
}
