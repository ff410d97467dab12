# shellcheck shell=bash
# cgroup.conf chooses what is confined, and how.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

agent_log() {
    if has_systemd; then journalctl --no-pager --unit=skerry-agent; else cat /var/log/agent.log; fi
}
starts() {
    agent_log | grep -c 'jobs are.* confined'
}
has_started_since() {
    [ "$(starts)" -gt "$1" ]
}
# write_cgroup_conf [LINE...]
write_cgroup_conf() {
    local before
    before=$(starts)
    printf '%s\n' "$@" >/etc/skerry/cgroup.conf
    scontrol reconfigure
    eventually "the agent takes up ${*:-an empty cgroup.conf}" has_started_since "$before"
}

doctor=$(skerry doctor || true)
[[ $doctor != *confinement* ]] || fail "the doctor finds a gap: $doctor"

fenced=$(submit --gres=gpu:h100:2 <<'JOB'
await change
srun bash -c 'echo "visible: $CUDA_VISIBLE_DEVICES"'
JOB
)
awaits "$fenced" change
write_cgroup_conf ConstrainRAMSpace=yes ConstrainSwapSpace=yes AllowedRAMSpace=300
let_on "$fenced" change
becomes "a running job ends" "COMPLETED|0:0" "$fenced"
same "still counting its GPUs from behind its fence" 0,1 "$(said "$fenced" visible)"

job=$(submit --mem=60M --gres=gpu:h100:2 <<'JOB'
echo "open: $(gpus-that-open)"
echo "visible: $CUDA_VISIBLE_DEVICES"
use-memory 120M
JOB
)
becomes "AllowedRAMSpace gives a job more" "COMPLETED|0:0" "$job"
same "without ConstrainDevices every GPU opens" "nvidia0 nvidia1 nvidia2 nvidia3" "$(said "$job" open)"
same "and they keep the node's numbers" 2,3 "$(said "$job" visible)"

# A machine with both versions would otherwise try only one of them for these.
if [ "$MACHINE" = chroot ]; then
    write_cgroup_conf CgroupPlugin=cgroup/v1
    for check in freezing killing mishaps; do
        bash "tests/suites/confinement/checks/$check.sh" || fail "$check, on cgroup v1"
    done
    write_cgroup_conf CgroupPlugin=cgroup/v2
    bash tests/suites/confinement/checks/devices.sh || fail "devices, on cgroup v2"
fi

write_cgroup_conf

if has_systemd; then
    # by_hand COMMAND...: runs an agent without --cgroup-unit, and gives it a job that takes too much.
    by_hand() {
        setsid --fork systemd-run --quiet --scope --unit=by-hand --collect -p Delegate=yes "$@" &>/tmp/by-hand.log
        eventually "an agent starts by hand" grep -q connected /tmp/by-hand.log
        job=$(submit --mem=50M <<<'use-memory 100M')
    }
    stop_daemon agent
    by_hand skerry agent
    becomes "alone in its cgroup, it confines memory" "OUT_OF_MEMORY|0:125" "$job"
    systemctl stop by-hand.scope

    by_hand sh -c 'skerry agent; exit'
    becomes "in a cgroup that it shares, jobs still run" "COMPLETED|0:0" "$job"
    contains "its log tells what is lacking" "cannot confine memory: other processes share" "$(</tmp/by-hand.log)"
    refused "and so does the doctor" "it cannot confine cores, memory" skerry doctor
    systemctl stop by-hand.scope
    start_daemon agent
fi
