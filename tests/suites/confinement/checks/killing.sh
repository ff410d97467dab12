# shellcheck shell=bash
# Nothing outlives its job or step, however it has cut itself loose.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

daemons() {
    pgrep --count --full --uid alice '^sleep 601$' || true
}

job=$(submit <<<'daemonise; await end')
awaits "$job" end
eventually "a job leaves daemons" prints 4 daemons
let_on "$job" end
becomes "its script ends" "COMPLETED|0:0" "$job"
node_becomes "its node is free" idle
same "and by then they have gone" 0 "$(daemons)"

job=$(submit <<<'trap "" TERM; daemonise; srun daemonise; await end')
awaits "$job" end
eventually "a step's daemons end with it, and the script's stay" prints 4 daemons
scancel "$job"
node_becomes "a job that ignores SIGTERM is cancelled" idle
same "with its daemons" 0 "$(daemons)"

# Without its supervisor, only the cgroup knows what belongs to the job.
job=$(submit --no-requeue <<'JOB'
daemonise
echo "supervisor: $PPID"
await end
JOB
)
awaits "$job" end
kill -KILL "$(said "$job" supervisor)"
eventually "a job whose supervisor was killed is swept up" no_process_of alice
node_becomes "its node is drained" drained
scontrol update nodename=node state=resume
node_becomes "and can be resumed" idle
