//! The rarer options of sbatch and salloc, and other schedulers' directives.

use crate::harness::Cluster;

const THIRD_NODE: &str = "NodeName=n3 Gres=gpu:v100:8 Features=v100";

#[test]
fn a_pbs_script_runs_with_what_it_asks_for() {
    let cluster = Cluster::start();
    cluster.write(
        "job.sh",
        "\u{feff}#!/bin/sh\n#PBS -N old  -o out\n#PBS\t-l nodes=2:ppn=3:gpus=1,walltime=00:05:00 \n\
         #PBS -W umask=0027 -v A=1,B\n\
         echo $SLURM_JOB_NAME $SLURM_NNODES $SLURM_NTASKS $SLURM_GPUS_ON_NODE $A $B ${C:-no} $(umask)\n",
    );
    cluster.check("B=2 C=3 sbatch -Q -W job.sh; cat out", "old 2 6 1 1 2 no 0027");
    cluster.check("sbatch -Q -H --ignore-pbs job.sh; squeue -h -j2 -o '%j %D'", "job.sh 1");
    cluster.write("dos.sh", "#!/bin/sh\r\n#PBS -N x\r\n");
    assert!(cluster.sh("sbatch dos.sh").contains("DOS line breaks"));
}

#[test]
fn a_list_of_sizes_gives_one_of_them() {
    let cluster = Cluster::with_agents(THIRD_NODE, &["n3"]);
    let size = |options| cluster.sh(&format!("salloc -Q {options} printenv SLURM_NNODES"));
    assert_eq!(size("-N1,3"), "3");
    assert_eq!(size("-N1,3 -x n2"), "1");
    assert_eq!(size("-N1,3 --use-min-nodes"), "1");
    assert_eq!(size("-N1,3 --use-min-nodes -n20"), "3");
    assert!(size("-N1,3 -n20 -x n2").contains("not available"));
    cluster.run("sbatch -Q -H -J held -N1-3:2 --wrap true");
    let job = cluster.sh("squeue -h -n held -o %i");
    assert_eq!(cluster.fields(&job, "NumNodes"), "NumNodes=1,3");
    cluster.run(&format!("scontrol update job={job} NumNodes=2"));
    assert_eq!(cluster.fields(&job, "NumNodes"), "NumNodes=2-2");
}

#[test]
fn batch_moves_the_script_and_leaves_the_ranks() {
    let cluster = Cluster::start();
    let script = "echo $SLURMD_NODENAME $SLURM_JOB_NODELIST; srun -l printenv SLURMD_NODENAME | sort; exit 3";
    let submit =
        format!("sbatch -Q -W -N2 -C 'a100|v100' --batch=v100 -o %n.out --wrap '{script}'");
    cluster.check(&format!("{submit}; echo $?; cat 1.out"), "3\nn2 n[1-2]\n0: n1\n1: n2");
    assert_eq!(cluster.fields("1", "BatchFeatures BatchHost"), "BatchFeatures=v100 BatchHost=n2");
    cluster.eventually("sacct -n -P -j 1.batch -o nodelist,exitcode", "n2|3:0");
    let refused = cluster.sh("sbatch -C a100 --batch=v100 --wrap true");
    assert!(refused.contains("not a subset of --constraint"), "{refused}");
}

#[test]
fn a_shrunk_job_keeps_the_node_of_its_script() {
    let cluster = Cluster::with_agents(THIRD_NODE.replace("=v100", "=last").as_str(), &["n3"]);
    let script = "until [ -e go ]; do sleep 0.05; done; exit 4";
    cluster.run(&format!("sbatch -Q -N3 -C 'a100|v100|last' --batch=last --wrap '{script}'"));
    cluster.await_state("1", "RUNNING");
    let refused = cluster.sh("SKERRY_EXPLAIN=1 scontrol update job=1 NodeList=n1,n2");
    assert!(refused.contains("where its script runs"), "{refused}");
    cluster.sh("scontrol update job=1 NodeList=n1,n3; touch go");
    cluster.await_state("1", "FAILED");
    let shown = cluster.fields("1", "ExitCode NodeList BatchHost");
    assert_eq!(shown, "ExitCode=4:0 NodeList=n[1,3] BatchHost=n3");
}

#[test]
fn a_priority_and_notes_stay_with_the_job() {
    let cluster = Cluster::start();
    let submit = "sbatch -Q -b now+1hour --wrap true";
    cluster.run(&format!("{submit} --priority=77 --extra=tag -G1 --gpu-bind=closest"));
    let shown = cluster.fields("1", "Priority Extra TresBind");
    assert_eq!(shown, "Priority=77 Extra=tag TresBind=gres/gpu:closest");
    cluster.run(&format!("{submit} --priority=top -d afterburstbuffer:1"));
    let shown = cluster.fields("2", "Priority Dependency");
    assert_eq!(shown, "Priority=4294967293 Dependency=afterany:1(unfulfilled)");
}

#[test]
fn of_several_reservations_the_job_takes_the_one_that_starts_it_first() {
    let cluster = Cluster::start();
    for (name, node, start) in
        [("late", "n1", "now+5hours"), ("soon", "n1", "now+1hour"), ("open", "n2", "now")]
    {
        let terms = format!("nodes={node} start={start} duration=100 users=$(id -un)");
        cluster
            .run(&format!("scontrol create reservation reservationname={name} {terms} >/dev/null"));
    }
    let chosen = |list| {
        cluster.sh(&format!(
            "j=$(sbatch --parsable -H --reservation={list} --wrap true) && squeue -h -j $j -o %v"
        ))
    };
    assert_eq!(chosen("late,open"), "open");
    assert_eq!(chosen("late,soon"), "soon");
    assert_eq!(chosen("open,late --gres=gpu:a100:1"), "late");
    assert!(chosen("open,none").contains("Requested reservation is invalid"));
}

#[test]
fn of_several_qos_the_job_takes_the_highest_that_lets_it_start() {
    let cluster = Cluster::with("AccountingStorageEnforce=associations,limits,qos");
    cluster.run(
        "{ sacctmgr -i add qos high priority=10 MaxWall=10 MaxJobsPerUser=1; sacctmgr -i add account lab
           sacctmgr -i add user $(id -un) account=lab qos=normal,high; } >/dev/null",
    );
    let submit = "sbatch -Q -A lab -q normal,high --wrap 'sleep 300'";
    cluster.run(&format!("{submit} -t 20; {submit} -t 5; {submit} -t 5"));
    cluster.eventually("squeue -h -S i -o '%q %t'", "normal R\nhigh R\nnormal R");
    assert!(cluster.sh("sbatch -A lab -q normal,none --wrap true").contains("Invalid qos"));
}

#[test]
fn an_uneven_host_list_lays_out_the_tasks() {
    let cluster = Cluster::start();
    let line = "srun -l -m arbitrary -w 'n1,n2*3' printenv SLURMD_NODENAME | sort";
    cluster.check(line, "0: n1\n1: n2\n2: n2\n3: n2");
    let inside = "salloc -Q -m arbitrary -w n2,n2,n1 srun -l printenv SLURMD_NODENAME | sort";
    cluster.check(inside, "0: n2\n1: n2\n2: n1");
}

#[test]
fn only_root_submits_as_another() {
    let cluster = Cluster::start();
    if nix::unistd::Uid::current().is_root() {
        cluster.check("sbatch -Q -H --gid=1 --wrap true; squeue -h -o '%U %G'", "0 1");
        assert!(cluster.sh("sbatch --uid=no-such --wrap true").contains("Invalid --uid"));
        let mixed = cluster.sh("sbatch --uid=nobody : --uid=root --wrap true");
        assert!(mixed.contains("must be the same for every component"), "{mixed}");
    } else {
        let refused = cluster.sh("sbatch --uid=root --wrap true");
        assert!(refused.contains("--uid only permitted by root user"), "{refused}");
    }
}

#[test]
fn questions_are_answered_and_scripts_found_under_chdir() {
    let cluster = Cluster::start();
    cluster.check("salloc --gres=help", "Valid gres options are:\ngpu[[:type]:count]");
    cluster.check("sbatch --autocomplete=--pa | grep .", "--parsable\n--partition=");
    cluster.run(
        "mkdir d; printf '#!/bin/sh\\necho there' >d/s.sh; printf '#!/bin/sh\\necho here' >s.sh",
    );
    let run = |name| cluster.sh(&format!("sbatch -Q -W -D d -o out {name}; cat d/out"));
    assert_eq!([run("s.sh"), run("./s.sh")], ["there", "here"]);
}
