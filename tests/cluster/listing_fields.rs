//! The fields of sacct and squeue that take the whole cluster to fill in, and `--yaml`.

use yaml_rust2::YamlLoader;

use crate::harness::Cluster;

#[test]
fn each_task_is_charged_its_own_reading_and_writing() {
    let cluster = Cluster::start();
    // The second task writes 6 MiB, and the first 2.
    cluster.install(
        "task",
        "dd if=/dev/zero of=/dev/null bs=1M count=$((2 + 4 * SLURM_PROCID)) status=none",
    );
    cluster.run("sbatch -QW -N2 --wrap 'head -c 9M /dev/zero >/dev/null; srun ./task'");
    let step = |fields| format!("sacct -nP -j1.0 -o {fields}");
    cluster.check(
        &step("MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite"),
        "6.00M|n2|1|4.00M",
    );
    cluster.check(
        &step("TRESUsageOutMinNode,TRESUsageOutMinTask,MaxDiskReadTask"),
        "fs/disk=n1|fs/disk=0|1",
    );
    cluster.check("sacct -nP -j1.batch -o MaxDiskWrite | cut -d. -f1", "9");
    let others = cluster.sh(&step("AveRSS,MinCPU,MinCPUNode,MaxPages,AvePages,AveDiskRead"));
    assert!(others.split('|').all(|cell| !cell.is_empty()), "{others}");
}

#[test]
fn virtual_memory_is_the_most_that_was_seen() {
    let cluster = Cluster::start();
    // dd maps its buffer, and then waits. sstat makes the step's process look.
    cluster.run("mkfifo pipe; sbatch -Q --wrap 'srun dd if=pipe of=/dev/null bs=300M'");
    let size = "--noconvert -nP -j1.0 -o MaxVMSize";
    let is_large = format!("{size} | awk '{{ print ($1 > 300 * 2^20) }}'");
    let pipe = std::fs::File::options()
        .read(true)
        .write(true)
        .open(cluster.work_dir().join("pipe"))
        .unwrap();
    cluster.eventually(&format!("sstat {is_large}"), "1");
    cluster.run(&format!("sstat {size} >/dev/null"));
    drop(pipe);
    cluster.await_empty_queue();
    cluster.check(&format!("sacct {is_large}"), "1");
}

#[test]
fn flags_tell_how_each_job_started() {
    let cluster = Cluster::start();
    cluster.run("srun true");
    cluster.run(
        "sbatch -Q -w n1 -t 60 --wrap 'sleep 300'; sbatch -Q -N2 --exclusive -t 5 --wrap true",
    );
    cluster.run("sbatch -QW -t 1 --wrap true");
    cluster.check(
        "sacct -nPX -o Flags",
        "SchedSubmit,StartReceived\nSchedMain,StartReceived\nStartReceived\nSchedBackfill,StartReceived",
    );
    cluster.check("sacct -nPX -o JobID -F SchedBackfill,SchedSubmit", "1\n4");
}

#[test]
fn squeue_names_the_association_that_sacct_does() {
    let cluster = Cluster::start();
    cluster.run("sacctmgr -iQ add account lab >/dev/null; sacctmgr -iQ add user $(id -un) account=lab >/dev/null");
    cluster.run("sbatch -QH -A lab --wrap true");
    let id = cluster.sh("sacct -nPX -j1 -o AssocID");
    assert!(id.parse::<u32>().unwrap() > 0);
    cluster.check("squeue -h -O AssocId:", &id);
}

#[test]
fn every_command_with_json_has_yaml() {
    let cluster = Cluster::start();
    cluster.run("sbatch -QW -J 'a: #b' --wrap true");
    let read = |command: &str| {
        YamlLoader::load_from_str(&cluster.sh(&format!("{command} --yaml"))).unwrap().remove(0)
    };
    for command in ["squeue -t all", "sacct", "scontrol show job 1"] {
        assert_eq!(read(command)["jobs"][0]["name"].as_str(), Some("a: #b"), "{command}");
    }
    for (command, key) in [
        ("squeue -s", "steps"),
        ("sinfo", "sinfo"),
        ("scontrol show nodes", "nodes"),
        ("sdiag", "statistics"),
        ("sshare", "shares"),
        ("sacctmgr show qos", "qos"),
    ] {
        let document = read(command);
        assert!(!document[key].is_badvalue() && document["errors"].is_array(), "{command}");
    }
    cluster.check(
        "sacct --yaml=list 2>/dev/null | xargs",
        "data_parser/v0.0.42 data_parser/v0.0.41 data_parser/v0.0.40",
    );
}
