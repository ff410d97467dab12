# shellcheck shell=bash
# Throwaway Debian machines. Each runs one script as root, in a copy of $cargo, which starts with tests/suites and docs.
# shellcheck source=tests/suites/lib/roots.sh
. tests/suites/lib/roots.sh
# shellcheck source=tests/suites/lib/cgroups.sh
. tests/suites/lib/cgroups.sh

for kind in ${MACHINES:-}; do
    [[ $kind =~ ^(chroot|container|vm)$ ]] || fail "MACHINES may list chroot, container and vm, but not '$kind'"
done
for check in ${CHECKS:-}; do
    [ -n "$(find tests/suites/*/ -name "$check.sh")" ] || fail "CHECKS lists '$check', but no suite has $check.sh"
done

scratch=$(mktemp -d --tmpdir skerry-machines.XXXXXX)
at_exit rm -rf --one-file-system "$scratch"
cargo=$scratch/cargo
mkdir -p "$cargo" "$scratch/mounts"
cp -r --parents tests/suites docs "$cargo"

# load_package NAME: puts a package of the binary under test into the cargo.
load_package() {
    local built
    need dpkg-dev
    built=$(DPKG_DEB_COMPRESSOR_TYPE=none deploy/debian/build --binary "$SKERRY" --out "$scratch")
    mv "$built" "$cargo/$1"
}

# on_machine KIND SCRIPT: unless MACHINES lists only other kinds, which `boot` describes.
# A machine that hangs is switched off after MACHINE_PATIENCE seconds.
on_machine() {
    local guest tools groups status=0
    [[ " ${MACHINES:-$1} " == *" $1 "* ]] || return 0
    need e2fsprogs
    kept guest
    kept tools
    echo "-- $1"
    mapfile -t groups < <(own_cgroups)
    groups=("${groups[@]/%//skerry-test.$$}")
    at_exit remove_cgroups "${groups[@]}"
    (
        enter_cgroups "${groups[@]}"
        exec timeout --foreground --signal=KILL "${MACHINE_PATIENCE:-900}" setpriv --pdeathsig KILL \
            unshare --mount --pid --net --uts --ipc --fork --kill-child --mount-proc \
            tests/suites/lib/boot "$guest" "$tools" "$cargo" "$scratch/mounts" "$@"
    ) &
    machine=$!
    at_exit switch_off
    wait $machine || status=$?
    machine=
    remove_cgroups "${groups[@]}"
    [ $status = 0 ] || fail "$2 on the $1 machine ended with status $status"
}

switch_off() {
    [ -n "$machine" ] || return 0
    kill -KILL "$machine"
    wait "$machine" 2>/dev/null
}
