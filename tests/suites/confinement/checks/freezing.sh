# shellcheck shell=bash
# A suspended job stands still, whatever its owner sends it.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

job=$(submit <<'JOB'
tick() { while echo >>"$SLURM_JOB_ID.$1"; do sleep 0.1; done; }
export -f tick
setsid --fork bash -c 'tick daemon'
srun bash -c 'tick step' &
tick script
JOB
)
ticks() {
    stat -c %s "/home/alice/$job.$1"
}
all_ticks() {
    ticks script && ticks daemon && ticks step
}
ticked_since() {
    [ "$(ticks "$1")" -gt "$2" ]
}
frozen() {
    find /sys/fs/cgroup -path "*job_$job.*" \( -name cgroup.events -o -name freezer.state \) -exec cat {} + |
        grep -xE 'frozen 1|FROZEN'
}

eventually "a script, its daemon and its step run" all_ticks
scontrol suspend "$job"
eventually "suspending freezes them" frozen
before=$(all_ticks)
ps -o pid= -U alice | as_alice xargs kill -CONT
# Ten ticks' time.
sleep 1
same "their owner's SIGCONT wakes none" "$before" "$(all_ticks)"

scontrol resume "$job"
for part in script daemon step; do
    eventually "resuming wakes the $part" ticked_since $part "$(ticks $part)"
done

scontrol suspend "$job"
eventually "it is frozen again" frozen
scancel "$job"
eventually "cancelling ends a frozen job" no_process_of alice
node_becomes "and frees its node" idle
