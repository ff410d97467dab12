# shellcheck shell=bash
# shellcheck disable=SC2016,SC2154
# Three members of etcd, set up as the example says, three controllers, nodes and a login node.

controllers=(c1 c2 c3)
members=(e1 e2 e3)

# shellcheck disable=SC2034
declare -A address=([c1]=192.0.2.1 [c2]=192.0.2.2 [c3]=192.0.2.3 [e1]=192.0.2.21 [e2]=192.0.2.22
    [e3]=192.0.2.23 [n1]=192.0.2.11 [n2]=192.0.2.12 [login]=192.0.2.31)
# shellcheck source=tests/suites/lib/namespaces.sh
. tests/suites/lib/namespaces.sh

for machine in "${!address[@]}"; do
    power_on "$machine"
done
deploy/examples/config/three-controllers/prepare-etcd "$scratch/pki" "${members[@]}" >/dev/null
endpoints=https://e1:2379,https://e2:2379,https://e3:2379

start_etcd() {
    sed "s#/etc/etcd#$scratch/pki/etcd-$1#" "$scratch/pki/etcd-$1/settings" | put "$1" /run/settings
    on "$1" sh -c 'set -a; . /run/settings; etcd & echo $! >/run/daemon.pid' </dev/null >>"$scratch/logs/$1" 2>&1
}

etcdctl_as_controller() {
    local keys=$scratch/pki/controllers
    on login etcdctl --endpoints $endpoints --cacert "$keys/ca.pem" --cert "$keys/client.pem" \
        --key "$keys/client-key.pem" "$@"
}

# configure HOST...: with more than one, they use etcd.
configure() {
    local machine
    for machine in "${controllers[@]}"; do
        {
            printf 'SlurmctldHost=%s\n' "$@"
            [ $# = 1 ] || grep ^Etcd deploy/examples/config/three-controllers/slurm.conf |
                sed "s#/etc/skerry/etcd#$scratch/pki/controllers#; s#^EtcdEndpoints=.*#EtcdEndpoints=$endpoints#"
            echo "ClusterName=failover DefMemPerCPU=1 KillWait=2"
            echo "NodeName=n[1-2],c3 Pretend=YES CPUs=16 RealMemory=1000"
        } | put "$machine" /run/slurm.conf
    done
}

start_controller() {
    start "$1" controller --config /run/slurm.conf
}

# signal MACHINE SIGNAL: to its daemon.
signal() {
    on "$1" sh -c 'kill -s "$1" "$(cat /run/daemon.pid)"' sh "$2"
}

crash() {
    signal "$1" KILL
    eventually "it is gone" on "$1" sh -c 'test ! -e "/proc/$(cat /run/daemon.pid)"' >/dev/null
}

# Its packets for etcd go to a card that does not exist.
cut_off_from_etcd() {
    local member
    for member in "${members[@]}"; do
        on "$1" ip neighbour replace "${address[$member]}" lladdr 02:00:00:00:ff:ff dev eth0 nud permanent
    done
}

let_back_to_etcd() {
    on "$1" ip neighbour flush dev eth0 nud permanent
}

leader() {
    on login timeout 2 scontrol ping | grep -oP '^\S+(?= leads)'
}

another_leads() {
    local now
    now=$(leader) && [ "$now" != "$1" ]
}

all_are_ready() {
    prints "$(printf 'Slurmctld(%s) at %s is UP\n' primary c1 backup1 c2 backup2 c3)" \
        on login sh -c 'timeout 2 scontrol ping | grep -v " leads"'
}

# Prints the leader.
settled() {
    eventually "all three are ready" all_are_ready >/dev/null
    eventually "one leads" leader >/dev/null
    leader || settled
}

etcd_leader() {
    etcdctl_as_controller endpoint status | awk -F', ' '$5 == "true" { print substr($1, 9, 2) }' | grep .
}

etcd_mib() {
    du -m --apparent-size "$scratch/disks/e1/etcd/skerry/member/snap/db" | cut -f1
}
