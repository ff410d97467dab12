# shellcheck shell=bash
# shellcheck disable=SC2154
# Each fault strikes, waits until the cluster works all the same, and is mended. $1 is the leader.

acknowledged() {
    wc -l <"$scratch/home/acknowledged"
}

has_acknowledged_over() {
    [ "$(acknowledged)" -gt "$1" ]
}

goes_on() {
    eventually "$1" has_acknowledged_over $(($(acknowledged) + 4))
}

is_replaced() {
    eventually "another leads" another_leads "$1" >/dev/null
    goes_on "$2"
}

kill_the_leader() {
    crash "$1"
    is_replaced "$1" "$1 is killed"
    start_controller "$1"
}

freeze_the_leader() {
    signal "$1" STOP
    is_replaced "$1" "$1 is frozen"
    signal "$1" CONT
}

part_the_leader_from_etcd() {
    cut_off_from_etcd "$1"
    is_replaced "$1" "$1 is cut off from etcd"
    let_back_to_etcd "$1"
}

kill_a_member() {
    local member
    eventually "etcd has a leader" etcd_leader >/dev/null
    member=$(etcd_leader)
    # In turn its leader, and another.
    [ $((round % 2)) = 1 ] || member=e$((${member#e} % 3 + 1))
    crash "$member"
    goes_on "$member of etcd is killed"
    start_etcd "$member"
    eventually "etcd is whole" etcdctl_as_controller endpoint health >/dev/null
}

unplug_the_leader() {
    cut_off "$1"
    is_replaced "$1" "$1 loses its network"
    let_back "$1"
}

hand_over() {
    on "$1" scontrol takeover
    is_replaced "$1" "$1 hands over"
}
