//! What was meant by a mistyped name, told to a person and never to a program.

use crate::harness::Cluster;

/// A person sees all that a program does, and the suggestion too.
#[track_caller]
fn check_suggested(cluster: &Cluster, command: &str, meant: &str) {
    let plain = cluster.sh(command);
    let explained = cluster.sh(&format!("export SKERRY_EXPLAIN=1; {command}"));
    let suggestion = format!("did you mean {meant}?");
    assert!(explained.contains(&suggestion), "{command}: {explained}");
    assert!(!plain.contains("did you mean"), "{command}: {plain}");
    let mut lines = explained.lines();
    assert!(plain.lines().all(|line| lines.any(|it| it == line)), "{command}: {plain}");
}

#[test]
fn every_command_suggests_an_option() {
    let cluster = Cluster::start();
    let commands = cluster.sh("cd ../bin && ls | grep -vx skerry");
    assert!(commands.lines().count() >= 16, "{commands}");
    for name in commands.lines() {
        check_suggested(&cluster, &format!("{name} --verison"), "--version");
    }
    cluster.write("job.sh", "#!/bin/sh\n#SBATCH --Job_Name=x\n");
    for (command, meant) in [
        ("sbatch job.sh", "--job-name"),
        ("sbatch --memory=1G", "--mem"),
        ("srun -g1 true", "-G (--gpus)"),
        ("squeue -me", "--me"),
        ("squeue -O Partiton", "Partition"),
        ("sacct -o Elasped%9", "Elapsed"),
        ("scontrol relaese 1", "release"),
        ("scontrol show ndoes", "nodes"),
        ("sacctmgr modfiy user", "modify"),
    ] {
        check_suggested(&cluster, command, meant);
    }
}

#[test]
fn a_partition_is_suggested_unless_it_is_hidden() {
    let cluster = Cluster::with("PartitionName=secret Nodes=n1 Hidden=YES");
    cluster.run("sbatch -QH --wrap true");
    for command in [
        "sbatch -p dbeug --wrap true",
        "salloc -p dbeug true",
        "srun -p gpu,dbeug true",
        "squeue -h -p gpu,dbeug",
        "sinfo -p dbeug",
        "sprio -p dbeug",
        "sacct -r dbeug",
        "scancel -p dbeug",
        "scontrol show partition dbeug",
        "scontrol update JobId=1 Partition=dbeug",
        "scontrol update PartitionName=dbeug State=DOWN",
    ] {
        check_suggested(&cluster, command, "debug");
    }
    cluster.check(
        "SKERRY_EXPLAIN=1 squeue -h -p secret,secert",
        "squeue: there is no partition secert",
    );
}

#[test]
fn a_gpu_type_is_suggested_however_it_is_asked_for() {
    let cluster = Cluster::start();
    cluster.run("sbatch -Q -w n1 --gpus=2 --wrap 'sleep 300'");
    cluster.await_state("1", "RUNNING");
    for request in ["--gres=gpu:", "--gpus=", "--gpus-per-node=", "-n1 --gpus-per-task="] {
        check_suggested(&cluster, &format!("sbatch {request}a1000:1 --wrap true"), "a100");
        check_suggested(&cluster, &format!("srun --jobid=1 {request}a10:1 true"), "a100");
    }
    check_suggested(&cluster, "salloc --gres=gpus:1 true", "gpu");
    check_suggested(&cluster, "sbatch -C v10 --wrap true", "v100");
}
