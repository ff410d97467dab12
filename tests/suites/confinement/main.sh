# shellcheck shell=bash
# Starts a node with four GPUs and no word about cgroups in its configuration.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

dpkg --install skerry.deb >/dev/null

# The device files really open, for they are /dev/zero, full, random and urandom by other names.
# So a job without that GPU cannot open /dev/zero either.
# As on real machines, their numbers do not follow the GPUs' order.
kernel_minors=(5 7 8 9) models=(A100 A100 H100 H100) files=(0 2 3 1)
echo "driver version=550.54.15 count=4" >gpus.txt
for gpu in 0 1 2 3; do
    mknod -m 666 "/dev/nvidia${files[gpu]}" c 1 "${kernel_minors[gpu]}"
    echo "gpu$gpu name=NVIDIA~${models[gpu]} uuid=GPU-$gpu bus=0000:1$gpu:00.0 minor=${files[gpu]} memory=81920" >>gpus.txt
done

cat >$conf <<CONF
SlurmctldHost=node
DefMemPerCPU=100
KillWait=2
NodeName=node NvmlLibrary=$PWD/libnvidia-ml.so KernelLog=/dev/null
PartitionName=main Nodes=node Default=YES
CONF
install -t /usr/local/bin tests/suites/confinement/bin/*

start_daemon controller
start_daemon agent
node_becomes "the node joins" idle
contains "it has the GPUs" "gpu:a100:2" "$(sinfo --noheader --format=%G)"

# shellcheck source=tests/suites/lib/cgroups.sh
. tests/suites/lib/cgroups.sh
if has_systemd; then
    pure_v2 || fail "this machine should have cgroup v2 alone"
    homes=(/sys/fs/cgroup/system.slice/skerry-{agent,jobs}.service)
else
    mapfile -t homes < <(own_cgroups)
fi
list_cgroups() {
    find "${homes[@]}" -type d | sort
}
without_jobs=$(list_cgroups)

job=$(submit <<<'await look')
awaits "$job" look
contains "a job has cgroups below the agent's" "job_$job" "$(list_cgroups)"
let_on "$job" look

for check in tests/suites/confinement/checks/*.sh; do
    run_checks "${check%/*}" "$(basename "$check" .sh)"
done
node_becomes "the node is free" idle
eventually "no cgroup is left behind" prints "$without_jobs" list_cgroups
