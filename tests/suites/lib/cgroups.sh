# shellcheck shell=bash
# Cgroups of a test's own, below those that it was started in.

# Prints this process's folder in each mounted hierarchy.
own_cgroups() {
    local controllers path mounted
    while IFS=: read -r _ controllers path; do
        if [ -z "$controllers" ]; then
            mounted=$(findmnt --first-only -nro TARGET -t cgroup2) || continue
        else
            mounted=$(findmnt --first-only -nro TARGET -t cgroup -O "$controllers") || continue
        fi
        echo "$mounted${path%/}"
    done </proc/self/cgroup
}

pure_v2() {
    [ -e /sys/fs/cgroup/cgroup.controllers ]
}

# enter_cgroups DIR...: makes them, and moves this shell there.
enter_cgroups() {
    local group file
    for group; do
        mkdir "$group"
        # On v1 a new cpuset is empty, and admits no process.
        if [ -e "$group/tasks" ] && [ -e "$group/cpuset.cpus" ]; then
            for file in cpuset.cpus cpuset.mems; do
                cat "$group/../$file" >"$group/$file"
            done
        fi
        echo $BASHPID >"$group/cgroup.procs"
    done
}

# thaw DIR...: on v1, not even SIGKILL ends a frozen process.
thaw() {
    find "$@" -name freezer.state -exec sh -c 'echo THAWED >"$1"' sh {} \; 2>/dev/null || true
}

# remove_cgroups DIR...: with all below them, once their processes have gone.
remove_cgroups() {
    local group
    for group; do
        for _ in {1..100}; do
            [ -d "$group" ] || continue 2
            thaw "$@"
            find "$group" -depth -type d -delete 2>/dev/null || sleep 0.1
        done
        echo "could not remove $group" >&2
    done
}
