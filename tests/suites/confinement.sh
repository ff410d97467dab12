# shellcheck shell=bash
# Jobs' limits, on this machine's cgroups and on pure cgroup v2 under systemd.
# shellcheck source=tests/suites/lib/checks.sh
. tests/suites/lib/checks.sh
# shellcheck source=tests/suites/lib/machines.sh
. tests/suites/lib/machines.sh

load_package skerry.deb
cc -shared -fPIC -o "$cargo/libnvidia-ml.so" tests/nvml/stand_in.c -ldl

if pure_v2; then
    # A cgroup with processes in it, as ours is, cannot hand its controllers down.
    echo "this machine has cgroup v2 alone, which is left to the virtual machine"
else
    on_machine chroot tests/suites/confinement/main.sh
fi
on_machine vm tests/suites/confinement/main.sh
