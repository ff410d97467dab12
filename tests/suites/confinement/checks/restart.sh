# shellcheck shell=bash
# Limits hold through the agent's restart, and while there is no agent.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

job=$(submit --mem=100M --cpus-per-task=1 --gres=gpu:h100:2 <<'JOB'
daemonise
echo "CPUs before: $(widest-cpus)"
await restart
echo "CPUs: $(srun widest-cpus)"
echo "GPUs: $(srun gpus-that-open)"
await absence
use-memory 200M
JOB
)
awaits "$job" restart
restart_agent
let_on "$job" restart
awaits "$job" absence
same "a step under the new agent has the job's cores" "$(said "$job" "CPUs before")" "$(said "$job" CPUs)"
same "and its GPUs" "nvidia1 nvidia3" "$(said "$job" GPUs)"

stop_daemon agent
let_on "$job" absence
eventually "with no agent, the job is held to its memory and swept up" no_process_of alice
start_daemon agent
becomes "the next agent reports it" "OUT_OF_MEMORY|0:125" "$job"
same "a new job is confined" "nvidia0 nvidia2" "$(as_alice srun --gres=gpu:a100:2 gpus-that-open)"
