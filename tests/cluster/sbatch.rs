//! From a script to its output.

use crate::harness::Cluster;

#[test]
fn a_script_runs_with_its_directives_arguments_and_gpus() {
    let cluster = Cluster::start();
    cluster.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH -J hello --gres=gpu:2 # two\n#SBATCH --time 5\n\
         echo $SLURM_JOB_ID $SLURM_JOB_NAME $CUDA_VISIBLE_DEVICES \"$@\"; echo oops >&2\n",
    );
    cluster.check("umask 027; sbatch -W job.sh one -t 9", "Submitted batch job 1");
    cluster.check("cat slurm-1.out; stat -c %a slurm-1.out", "1 hello 0,1 one -t 9\noops\n640");
    assert_eq!(
        cluster.fields("1", "JobState ExitCode TimeLimit"),
        "JobState=COMPLETED ExitCode=0:0 TimeLimit=00:05:00"
    );
}

#[test]
fn the_command_line_beats_variables_which_beat_the_script() {
    let cluster = Cluster::start();
    cluster.write("job.sh", "#!/bin/sh\n#SBATCH -H -J script -t 10 --mem=2G\n");
    cluster.run("sbatch -Q job.sh; export SBATCH_JOB_NAME=variable SBATCH_TIMELIMIT=20; sbatch -Q job.sh; sbatch -Q --job=line job.sh");
    cluster
        .check("squeue -h -S i -o '%j %l %m'", "script 10:00 2G\nvariable 20:00 2G\nline 20:00 2G");
}

#[test]
fn waiting_gives_the_jobs_exit_code() {
    let cluster = Cluster::start();
    cluster.check("sbatch -QW --wrap 'exit 42'", "[exit 42]");
    cluster.check("sbatch -QW --wrap 'kill -KILL $$'", "[exit 1]");
    cluster
        .check("sbatch -QW --array=0-2 --wrap 'exit $((SLURM_ARRAY_TASK_ID % 2 * 7))'", "[exit 7]");
    assert_eq!(cluster.fields("2", "JobState ExitCode"), "JobState=FAILED ExitCode=0:9");
}

#[test]
fn file_patterns_expand_and_missing_folders_are_made() {
    let cluster = Cluster::start();
    cluster.write("in-1", "b\na\n");
    cluster.run(
        "sbatch -QW -J train -w n2 -i in-%j -o logs/%x/%3j.%N -e err --wrap 'sort; echo bad >&2'",
    );
    cluster.check("cat logs/train/001.* err", "a\nb\nbad");
}

#[test]
fn an_output_path_that_cannot_be_opened_is_named() {
    let cluster = Cluster::start();
    cluster.write("file", "");
    assert!(cluster.sh("sbatch -QW -o file/out --wrap true").contains("[exit"));
    let shown = cluster.sh("scontrol show job 1 | grep -e JobState -e Explanation");
    assert!(
        shown.contains("FAILED")
            && shown.contains("work/file")
            && shown.contains("Not a directory"),
        "{shown}"
    );
}

#[test]
fn export_and_resource_limits_follow_the_submitter() {
    let cluster = Cluster::with("PropagateResourceLimitsExcept=NOFILE");
    let job = "--wrap 'echo ${A-none} ${B-none} $(ulimit -s) $(($(ulimit -n) == 99))'";
    cluster.run(&format!("export A=1 B=2; ulimit -Ss 4000; ulimit -Sn 99; sbatch -QW {job}; sbatch -QW --export=A,B=3 {job}"));
    cluster.check("cat slurm-1.out slurm-2.out", "1 2 4000 0\n1 3 4000 0");
}

#[test]
fn a_job_keeps_the_agents_locked_memory_unless_the_submitters_is_asked_for() {
    let cluster = Cluster::start();
    let job = "--wrap 'ulimit -l'";
    cluster.run(&format!("ulimit -Sl 0; sbatch -QW {job}; sbatch -QW --propagate=MEMLOCK {job}"));
    cluster.check("cat slurm-1.out slurm-2.out", &cluster.sh("ulimit -l; echo 0"));
}

#[test]
fn the_warning_signal_reaches_the_script() {
    let cluster = Cluster::start();
    cluster.run("sbatch -QW -t 1 --signal=B:USR1@57 --wrap 'trap \"echo warned; exit\" USR1; while :; do sleep 0.05; done'");
    cluster.check("cat slurm-1.out", "warned");
}

#[test]
fn a_job_that_requeues_itself_keeps_its_id_and_appends() {
    let cluster = Cluster::start();
    let script = "echo $SLURM_JOB_ID ${SLURM_RESTART_COUNT-0}; [ $SLURM_RESTART_COUNT ] || { scontrol requeue 1; exec sleep 300; }";
    cluster.run(&format!("sbatch -QW -e /dev/null --wrap '{script}'"));
    cluster.check("cat slurm-1.out", "1 0\n1 1");
}

#[test]
fn a_refusal_keeps_slurms_words_and_adds_the_cause_for_people() {
    let cluster = Cluster::start();
    let slurms =
        "sbatch: error: Batch job submission failed: Requested node configuration is not available";
    cluster.check("sbatch --gres=gpu:h100:1 --wrap true", &format!("{slurms}\n[exit 1]"));
    let explained = cluster.sh("SKERRY_EXPLAIN=1 sbatch --gres=gpu:h100:1 --wrap true");
    assert!(explained.starts_with(slurms) && explained.contains("a100, v100"), "{explained}");
}
