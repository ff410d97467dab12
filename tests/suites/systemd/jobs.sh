# shellcheck shell=bash
# What a job inherits from the units, and that it outlives both daemons.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

most=$( (ulimit -l unlimited 2>/dev/null && echo unlimited) || ulimit -Hl)
[ "$MACHINE" != vm ] || same "a virtual machine can lift the limit on locked memory" unlimited "$most"

# An ordinary login has a low limit, which must not follow the job.
job=$(ulimit -Sl 64 && submit <<'JOB'
echo "user: $(id -un)"
echo "locked: $(ulimit -l)"
srun bash -c 'echo "locked in a step: $(ulimit -l)"'
echo "systemd's variables: $(env | grep -E '^(NOTIFY_SOCKET|WATCHDOG_|INVOCATION_ID|SKERRY_AGENT_OPTIONS)')"
echo "sandboxed: $(awk '/^NoNewPrivs/ { print $2 }' /proc/self/status)"
export -f await
srun bash -c 'await restarts; echo "step: went on"; exit 5'
echo "step's code: $?"
await absence
exit 7
JOB
)
awaits "$job" restarts
same "a job runs as its owner" alice "$(said "$job" user)"
same "its limit on locked memory is the most that the machine allows ($most)" "$most" "$(said "$job" locked)"
same "so is its step's" "$most" "$(said "$job" "locked in a step")"
same "it sees nothing of the agent's unit" "" "$(said "$job" "systemd's variables")"
same "it is in no sandbox" 0 "$(said "$job" sandboxed)"

agent=$(property skerry-agent MainPID)
systemctl restart skerry-agent
gone "$agent" || fail "the old agent is still there"
systemctl restart skerry-controller
refused "the jobs' unit cannot be restarted by mistake" refused systemctl restart skerry-jobs

agent=$(property skerry-agent MainPID)
systemctl kill --kill-who=main --signal=KILL skerry-agent
eventually "systemd starts a killed agent again" replaced skerry-agent "$agent"

let_on "$job" restarts
awaits "$job" absence
same "the step's output outlives the restarts" "went on" "$(said "$job" step)"
same "so does its exit code" 5 "$(said "$job" "step's code")"

systemctl stop skerry-agent
let_on "$job" absence
eventually "the job ends with no agent" no_process_of alice
systemctl start skerry-agent
becomes "the next agent brings its exit code" "FAILED|7:0" "$job"
node_becomes "the node is free" idle
