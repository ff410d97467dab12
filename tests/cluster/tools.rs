//! The command lines by which workflow managers and job libraries drive Slurm, with what each
//! relies on in the answer.

use crate::harness::Cluster;

#[test]
fn submitit_gets_its_log_folder_its_warning_and_its_requeue() {
    let cluster = Cluster::start();
    cluster.install(
        "task",
        r#"echo "run ${SLURM_RESTART_COUNT:-0}"
        [ -n "$SLURM_RESTART_COUNT" ] && exit
        trap 'scontrol requeue $SLURM_JOB_ID; exit' USR2
        touch ready; while :; do sleep 0.05; done"#,
    );
    cluster.write(
        "job.sh",
        "#!/bin/bash\n#SBATCH --job-name=submitit\n#SBATCH --nodes=1\n#SBATCH --mem=2GB\n\
         #SBATCH --time=20\n#SBATCH --signal=USR2@90\n#SBATCH --open-mode=append\n\
         #SBATCH --wckey=submitit\n#SBATCH --output=logs/%j/%j_0_log.out\n\
         srun --unbuffered --output logs/%j/%j_%t_log.out ./task\n",
    );
    cluster.check("sbatch job.sh", "Submitted batch job 1");
    cluster.eventually("ls ready", "ready");
    cluster.run("scancel 1 --signal USR2");
    cluster.await_state("1", "COMPLETED");
    cluster.check("grep ^run logs/1/1_0_log.out", "run 0\nrun 1");
    cluster.check(
        "sbatch -QH --array=0-3%2 job.sh; sacct -X -o JobID,State,NodeList --parsable2 -j 2 -j 1",
        "JobID|State|NodeList\n1|COMPLETED|n1\n2_[0-3%2]|PENDING|None assigned",
    );
}

#[test]
fn dask_deletes_its_script_and_parsl_expects_the_job_in_sacct_at_once() {
    let cluster = Cluster::start();
    cluster.write(
        "job.sh",
        "#!/bin/bash\n#SBATCH -J dask-worker\n#SBATCH -o logs/worker-%J.out\n#SBATCH --nodes=2\n\
         #SBATCH --ntasks-per-node=1\n#SBATCH --exclusive\n#SBATCH --mem=4g\n\
         srun --ntasks 2 -l printenv SLURM_JOB_NUM_NODES | sort\n",
    );
    cluster.check("sbatch -H job.sh && rm job.sh", "Submitted batch job 1");
    cluster.check("sacct -X --noheader --format=jobid,state%20 --job 1,2 | xargs", "1 PENDING");
    cluster.check("squeue --noheader --format='%i %t' --job 1,2", "1 PD");
    cluster.run("squeue --noheader --format='%i %t' --job 8,9; scontrol release 1");
    cluster.await_state("1", "COMPLETED");
    cluster.check("cat logs/worker-1.out", "0: 2\n1: 2");
}

#[test]
fn snakemake_finds_its_jobs_by_name_and_their_memory_in_a_bare_step() {
    let cluster = Cluster::start();
    cluster.install(
        "rule",
        "env -i PATH=$PATH SKERRY_RUN_DIR=$SKERRY_RUN_DIR SLURM_JOB_ID=$SLURM_JOB_ID \
         srun -n1 --cpu-bind=q --cpus-per-task=2 --gpus=1 --nodes=1 env | grep ^SLURM_MEM; false",
    );
    let submit = "sbatch --parsable --job-name UUID --output %j.log --export=ALL --comment rule_x \
                  -p gpu -t 10 --cpus-per-task=2 -D . --wrap=./rule";
    cluster.check(&format!("{submit} --mem 2000 --ntasks=1 --gpus=v100:1"), "1");
    let extras = "--mem-per-cpu 300 -C a100 --qos=normal --nodes=1 --ntasks-per-gpu=1 \
                  --gres=gpu:1 --no-requeue --exclude=n2 --clusters all";
    cluster.check(&format!("{submit} {extras}"), "2;test");
    cluster.eventually(
        "sacct -X --parsable2 --clusters all --noheader --format=JobIdRaw,State \
         --starttime 2020-01-01T05:00 --endtime now --name UUID",
        "1|FAILED\n2|FAILED",
    );
    cluster.check("cat 1.log 2.log", "SLURM_MEM_PER_NODE=2000\nSLURM_MEM_PER_CPU=300");
    cluster.check(
        "squeue --format='%i|%T' --states=all --noheader --name UUID | sort",
        "1|FAILED\n2|FAILED",
    );
    cluster.check("sacct -j 1 -n -X -o nodelist%-256", "n2");
    cluster.check("sacct --name=UUID -XPn --format=Comment,ReqMem", "rule_x|2000M\nrule_x|600M");
    cluster.run("sacct -j 1.9 --format=Reason --noheader; scancel 1 2 --clusters=all");
    cluster.check("sinfo -o %P", "PARTITION\ngpu*\ndebug");
    cluster.check("scontrol show config | grep -cE '^(MinJobAge|MaxArraySize) += [0-9]+'", "2");
    // It runs this without a shell, and goes on without an account when it fails.
    cluster.check("sacct -nu $(id -un) -o Account%256 '|' tail -1 2>/dev/null", "[exit 1]");
}

#[test]
fn psij_reads_three_words_for_every_job() {
    let cluster = Cluster::start();
    cluster.write(
        "job.sh",
        "#!/bin/bash\n#SBATCH --chdir=\".\"\n#SBATCH --nodes=2\n#SBATCH --ntasks=4\n\
         #SBATCH --ntasks-per-node=2\n#SBATCH --gpus-per-task=1\n#SBATCH --mem=1048576K\n\
         #SBATCH --time=0:5:0\n#SBATCH --partition=\"gpu\"\n#SBATCH -e /dev/null\n\
         #SBATCH -o /dev/null\n#SBATCH --export=ALL\nscontrol show hostnames >hosts; exit 3\n",
    );
    cluster.run("sbatch -Q job.sh; sbatch -QH job.sh; sbatch -Q -o / job.sh");
    cluster.eventually(
        "squeue -O JobArrayID,StateCompact,Reason -t all --me |
         awk '{ print NF, $1, $2, $3 }' | sort | cut -d: -f1",
        "3 1 F NonZeroExitCode\n3 2 PD JobHeldUser\n3 3 F RaisedSignal\n3 JOBID ST REASON",
    );
    cluster
        .check("squeue --me -o %i -h -r -t all | sort; scancel -Q 1; cat hosts", "1\n2\n3\nn1\nn2");
}

#[test]
fn nextflow_parts_options_from_values_and_follows_tasks_by_two_letters() {
    let cluster = Cluster::start();
    cluster.write(
        ".command.run",
        "#!/bin/bash\n#SBATCH -J nf-align_(1)\n#SBATCH -o .command.log\n#SBATCH --no-requeue\n\
         #SBATCH --signal B:USR2@30\n#SBATCH -c 2\n#SBATCH -t 00:10:00\n#SBATCH --mem 1024M\n\
         #SBATCH -p gpu\n#SBATCH --array 0-1\n[ $SLURM_ARRAY_TASK_ID = 0 ] || exec sleep 300\n",
    );
    cluster.check("sbatch <.command.run", "Submitted batch job 1");
    let by_user = "squeue --noheader -o '%i %t' -t all -p gpu -u $(id -un) | sort";
    cluster.eventually(by_user, "1_0 CD\n1_1 R");
    assert_eq!(cluster.fields("1_1", "JobName Requeue"), "JobName=nf-align_(1) Requeue=0");
    cluster.run("scancel 1_1");
    let by_state = "squeue --noheader -o '%i %t' -t all --only-job-state | sort";
    cluster.eventually(by_state, "1_0 CD\n1_1 CA");
}

#[test]
fn cromwell_tells_a_known_job_by_squeues_status() {
    let cluster = Cluster::start();
    cluster.write("script", "echo done; echo noted >&2");
    cluster.check(
        "sbatch -J call -D $PWD -o out -e err -t 10 -p gpu -n 2 --mem-per-cpu=500 \
         --wrap '/usr/bin/env bash script'",
        "Submitted batch job 1",
    );
    cluster.await_state("1", "COMPLETED");
    cluster.check("squeue -j 1 >/dev/null && scancel 1 && cat out err", "done\nnoted");
    cluster.check("squeue -j 2", "slurm_load_jobs error: Invalid job id specified\n[exit 1]");
}
