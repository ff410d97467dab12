# shellcheck shell=bash
# Confinement holds when more than one thing goes wrong.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh
# shellcheck source=tests/suites/lib/cgroups.sh
. tests/suites/lib/cgroups.sh

# The tasks are smaller than the step's own process, which must still live to tell.
mkdir -p /run/in-memory
mount -t tmpfs -o size=200M,mode=1777 none /run/in-memory
refused "srun hears of a step that fills its memory with a file" "task 0: Out Of Memory" \
    as_alice srun --mem=40M bash -c 'yes >/run/in-memory/full'
umount /run/in-memory

job=$(submit --mem=50M --oom-kill-step <<<'use-memory 100M; await nothing')
becomes "--oom-kill-step ends a script with its first victim" "OUT_OF_MEMORY|0:125" "$job"

job=$(submit <<'JOB'
srun bash -c 'echo "awaiting cancel"; sleep 600'
await end
JOB
)
awaits "$job" cancel
scontrol suspend "$job"
scancel "$job.0"
becomes "a step of a frozen job can be cancelled" "CANCELLED|0:9" "$job.0"
scontrol resume "$job"
let_on "$job" end
becomes "and the job goes on" "COMPLETED|0:0" "$job"

# Each process lives only until it has forked, so a list of them is always out of date.
job=$(submit <<'JOB'
hop() { hop & }
(hop)
await end
JOB
)
awaits "$job" end
let_on "$job" end
becomes "a job that leaves a process which keeps forking ends" "COMPLETED|0:0" "$job"
eventually "and so does that" no_process_of alice

# A cgroup of the next job's name is in the way of making its own.
job=$(submit <<<'await end')
awaits "$job" end
if has_systemd; then homes=(/sys/fs/cgroup/system.slice); else mapfile -t homes < <(own_cgroups); fi
cgroup=$(find "${homes[@]}" -name "skerry-node-*-job_$job.0" -print -quit)
let_on "$job" end
becomes "a job ends" "COMPLETED|0:0" "$job"
mkdir "${cgroup%_*}_$((job + 1)).0"
job=$(submit --no-requeue <<<'echo unconfined')
becomes "a job that cannot be confined fails" "NODE_FAIL|0:0" "$job"
[ ! -e "/home/alice/$job.out" ] || fail "it has run"
node_becomes "its node is drained" drained
contains "with the cause" "File exists" "$(sinfo --noheader --format=%E)"
scontrol update nodename=node state=resume

job=$(submit --no-requeue <<'JOB'
daemonise
echo "supervisor: $PPID"
echo "folder: $SKERRY_JOB_SPOOL"
await end
JOB
)
awaits "$job" end
stop_daemon agent
kill -KILL "$(said "$job" supervisor)"
folder=$(said "$job" folder)
rm -r "${folder:?}"
scancel "$job"
start_daemon agent
eventually "an agent kills what is left of a job that its spool has lost" no_process_of alice
node_becomes "and the node is free" idle
