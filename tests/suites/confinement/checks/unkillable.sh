# shellcheck shell=bash
# A process that SIGKILL really does not end: one in a frozen v1 cgroup, or else one that writes to a frozen file system.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

scratch=$(mktemp -d)
chmod 755 "$scratch"
at_exit rm -rf "$scratch"

if [ -d /sys/fs/cgroup/freezer ]; then
    freezer=/sys/fs/cgroup/freezer$(awk -F: '$2 == "freezer" { print $3 }' /proc/self/cgroup)/unkillable-$$
    mkdir "$freezer"
    at_exit rmdir "$freezer"
    work='exec sleep 600'
    grip() {
        echo "$1" >"$freezer/cgroup.procs"
        echo FROZEN >"$freezer/freezer.state"
        eventually "the process is frozen" prints FROZEN cat "$freezer/freezer.state"
    }
    release() { echo THAWED >"$freezer/freezer.state"; }
else
    disk=$scratch/disk
    mkdir "$disk"
    mkfs.ext4 -qF /dev/nvme1n1
    mount /dev/nvme1n1 "$disk"
    at_exit umount "$disk"
    chmod 777 "$disk"
    work="while sleep 0.1; do : >$disk/file; done"
    grip() {
        fsfreeze --freeze "$disk"
        eventually "the process hangs" grep -q '^State:.D' "/proc/$1/status"
    }
    release() { fsfreeze --unfreeze "$disk" 2>/dev/null; }
fi
at_exit release

cat >"$scratch/program" <<END
#!/bin/sh
echo "\$SLURM_JOB_ID" >>$scratch/told
END
chmod +x "$scratch/program"
configure UnkillableStepTimeout=2 "UnkillableStepProgram=$scratch/program"

job=$(submit --gpus=a100:2 <<<"echo \$\$; $work")
has_pid() { output_of "$job" | grep -x '[0-9][0-9]*'; }
eventually "the job runs" has_pid
pid=$(has_pid)
grip "$pid"
reason="job:$job: unkillable: pid $pid ($(cat "/proc/$pid/comm"))"
scancel "$job"
becomes "the job ends without its process" CANCELLED "$job"
same "sinfo names the process" "$reason" "$(sinfo -R -h -o %E)"
eventually "the site's program hears of it" prints "$job" cat "$scratch/told"

restart_agent
whole=$(submit --gpus=4 --gpu-models=mixed <<<true)
rest=$(submit --gpus=2 <<<'printenv SLURM_JOB_GPUS')
becomes "the rest of the node works under a new agent" COMPLETED "$rest"
same "on the other GPUs" 2,3 "$(output_of "$rest")"
same "a job that needs the withheld GPUs waits" PENDING "$(state_of "$whole")"
contains "scontrol still names the process" "$reason" "$(scontrol show node node)"

release
becomes "the share returns when the process goes" COMPLETED "$whole"
same "the reason has gone" "" "$(sinfo -R -h)"
same "the program ran once" "$job" "$(cat "$scratch/told")"
