# shellcheck shell=bash
# Machines made of namespaces. Each has its own network, host name, processes, /run and /var/lib.
# They hang on a bridge in one more namespace, which leads nowhere, and share only $scratch.
# The suite has given each its `address`.
# shellcheck disable=SC2154

# The `unshare` that holds each running machine's namespaces.
declare -A holder=()

scratch=$(mktemp -d /tmp/skerry-machines.XXXXXX)
at_exit rm -rf "$scratch"
at_exit power_off_all
chmod 755 "$scratch"
mkdir -p "$scratch"/{bin,etc,disks,logs}
install -d -o 4001 -g 4001 "$scratch/home"
ln "$SKERRY" "$scratch/bin/skerry" 2>/dev/null || install "$SKERRY" "$scratch/bin/skerry"
"$scratch/bin/skerry" link "$scratch/bin" >/dev/null

printf '%s\n' root:x:0:0::/root:/bin/sh "alice:x:4001:4001::$scratch/home:/bin/sh" >"$scratch/etc/passwd"
printf '%s\n' root:x:0: alice:x:4001: >"$scratch/etc/group"
printf '%s: files\n' passwd group hosts >"$scratch/etc/nsswitch.conf"
for machine in localhost "${!address[@]}"; do
    echo "${address[$machine]:-127.0.0.1} $machine"
done >"$scratch/etc/hosts"

# hold MACHINE: makes its namespaces. The shell is their init, and takes all their processes with it.
hold() {
    local up=$scratch/disks/$1.up
    install -d "$scratch/disks/$1"
    install -d -m 1777 "$scratch/disks/$1/local"
    rm -f "$up"
    # shellcheck disable=SC2016
    unshare --net --uts --mount --pid --fork --kill-child --mount-proc bash -ec '
        echo "$1" >/proc/sys/kernel/hostname
        mount -t tmpfs -o mode=755 none /run
        mount --bind "$2/disks/$1" /var/lib
        for file in "$2"/etc/*; do mount --bind "$file" "/etc/${file##*/}"; done
        cat /proc/sys/kernel/random/uuid >/run/boot_id
        mount --bind /run/boot_id /proc/sys/kernel/random/boot_id
        ip link set lo up
        touch "$3"
        while :; do sleep 3600 & wait; done' init "$1" "$scratch" "$up" </dev/null &
    holder[$1]=$!
    disown
    eventually "$1 boots" test -e "$up" >/dev/null
}

switch() {
    nsenter --net="/proc/${holder[switch]}/ns/net" ip link "$@"
}

hold switch
switch add name wires up type bridge

# on MACHINE COMMAND...: runs it there as root.
on() {
    local namespaces=/proc/${holder[$1]}/ns
    nsenter --net="$namespaces/net" --uts="$namespaces/uts" --mount="$namespaces/mnt" \
        --pid="$namespaces/pid_for_children" \
        env -iC "$scratch/home" PATH="$scratch/bin:/usr/sbin:/usr/bin:/sbin:/bin" SKERRY_EXPLAIN=1 "${@:2}"
}

# alice_on MACHINE COMMAND...: likewise, as an ordinary user.
alice_on() {
    on "$1" timeout 120 setpriv --reuid=4001 --regid=4001 --clear-groups "${@:2}"
}

power_on() {
    hold "$1"
    switch add name "to-$1" type veth peer name eth0 netns "${holder[$1]}"
    switch set dev "to-$1" master wires up
    on "$1" ip address add "${address[$1]}/24" dev eth0
    # The same card after every boot, as the others' neighbour tables expect.
    on "$1" ip link set dev eth0 address "02:00:00:00:00:$(printf %02x "${address[$1]##*.}")" up
}

# The cable goes first, so that nobody hears its connections close.
power_off() {
    [ "$1" = switch ] || switch delete dev "to-$1"
    kill -KILL "${holder[$1]}"
    unset "holder[$1]"
}

power_off_all() {
    kill -KILL "${holder[@]}"
}

# Its packets vanish, and it is told nothing.
cut_off() {
    switch set dev "to-$1" nomaster
}

let_back() {
    switch set dev "to-$1" master wires
}

# start MACHINE ARGUMENT...: starts the machine's one daemon.
start() {
    # shellcheck disable=SC2016
    on "$1" sh -c 'skerry "$@" & echo $! >/run/daemon.pid' sh "${@:2}" </dev/null >>"$scratch/logs/$1" 2>&1
}

stop() {
    local pid
    pid=$(on "$1" cat /run/daemon.pid)
    on "$1" kill "$pid"
    eventually "the daemon of $1 stops" on "$1" test ! -e "/proc/$pid" >/dev/null
}

# logged MACHINE PART: a condition for `eventually`.
logged() {
    grep -qF "$2" "$scratch/logs/$1"
}

show_logs() {
    [ -n "${has_passed:-}" ] || tail -n 15 "$scratch"/logs/* "$scratch"/home/*.out >&2
}
at_exit show_logs

# put MACHINE FILE: writes standard input to a private file there.
put() {
    on "$1" install -D -m 600 /dev/stdin "$2"
}
