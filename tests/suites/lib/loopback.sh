# shellcheck shell=bash
# A cluster of plain processes on loopback, whose daemons a suite can stop and start. It needs checks.sh.
scratch=$(mktemp -d /tmp/skerry-suite-XXXXXX)
chmod 755 "$scratch"
at_exit rm -rf "$scratch"
mkdir -m 1777 "$scratch/work"
# A copy, since other users may not reach the checkout.
install -D "$SKERRY" "$scratch/bin/skerry"
"$scratch/bin/skerry" link "$scratch/bin"
export PATH=$scratch/bin:$PATH SLURM_CONF=$scratch/slurm.conf SKERRY_RUN_DIR=$scratch/run
declare -A daemons

# start NAME COMMAND...: runs it in the background, with its output in $scratch/NAME.log.
start() {
    "${@:2}" >>"$scratch/$1.log" 2>&1 </dev/null &
    daemons[$1]=$!
}

stop() {
    kill -KILL "${daemons[$1]}" || true
    wait "${daemons[$1]}" 2>/dev/null || true
    unset "daemons[$1]"
}

# Jobs outlive the daemons, so they go first.
stop_cluster() {
    local name
    [ -n "${has_passed:-}" ] || tail -n 15 "$scratch"/*.log >&2
    [ -n "${daemons[controller]:-}" ] || start controller skerry controller
    squeue -ho %A | xargs -r scancel
    (PATIENCE=10 eventually "the jobs have gone" prints "" squeue -h -t running,completing) >/dev/null
    for name in "${!daemons[@]}"; do
        stop "$name"
    done
}

# start_cluster NODE...: standard input is the rest of slurm.conf. Commands then run in $scratch/work.
start_cluster() {
    local node
    cat - >"$SLURM_CONF" <(echo "
ClusterName=suite
SlurmctldPort=0
SlurmdParameters=config_overrides
TaskPlugin=task/none
KillWait=1
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool/%n")
    cd "$scratch/work" || exit
    at_exit stop_cluster
    start controller skerry controller
    for node; do
        start "$node" skerry agent --node "$node"
    done
    eventually "the nodes are idle" prints "$(IFS=, && echo "$*")" idle_nodes
}

idle_nodes() {
    sinfo -hN -t idle -o %N | sort -u | paste -sd,
}
