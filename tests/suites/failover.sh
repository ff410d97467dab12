#!/usr/bin/env bash
# shellcheck disable=SC2016 # Jobs expand their own variables.
# Three controllers on a real etcd, under a stream of submissions and through faults. The cluster
# begins and ends with one controller.
# shellcheck source=tests/suites/lib/checks.sh
. tests/suites/lib/checks.sh
need iproute2 procps util-linux openssl etcd-server etcd-client
# shellcheck source=tests/suites/failover/site.sh
. tests/suites/failover/site.sh
# shellcheck source=tests/suites/failover/faults.sh
. tests/suites/failover/faults.sh
install -m 755 tests/suites/failover/submit-until-told "$scratch/bin"
home=$scratch/home

# join MACHINE CONTROLLER [OPTION...]
join() {
    on "$2" skerry token create 2>/dev/null | put "$1" /run/token
    start "$1" agent --join "$2" --token-file /run/token "${@:3}"
}

history_at() {
    on "$1" sacct -aDnP -S 2020-01-01 -o JobID,JobName,State,ExitCode,Submit,Start,End,NodeList
}

# lasting NAME: a command that notes each start, and ends well when it is told to.
lasting() {
    echo "echo started >>$1.starts; until [ -e lasting.done ]; do sleep 0.2; done; echo whole"
}

# ride NAME MACHINE COMMAND...: it is to outlast every fault.
declare -A riders
ride() {
    on "$2" setpriv --reuid=4001 --regid=4001 --clear-groups "${@:3}" </dev/null >"$home/$1.out" 2>&1 &
    riders[$1]=$!
    eventually "$1 runs" test -e "$home/$1.starts"
}

echo "-- from one controller to three"
for member in "${members[@]}"; do
    start_etcd "$member"
done
configure c1
start_controller c1
eventually "one controller answers" on c1 scontrol ping
join n1 c1
join login c1 --login
eventually "a job runs" alice_on login sbatch -W -J early -o /dev/null --wrap true
ride sbatch-wait login sbatch -W -Q -w n1 -o batch.out --wrap "$(lasting sbatch-wait)"
refused "nobody can take over" "one controller" on c1 scontrol takeover
eventually "etcd is up" etcdctl_as_controller endpoint health
refused "it takes no client without a certificate" "" \
    on login etcdctl --endpoints $endpoints --cacert "$scratch/pki/ca.pem" --command-timeout 1s get /
stop c1
configure "${controllers[@]}"
for controller in c3 c2; do
    start_controller $controller
done
eventually "new controllers wait for the state" refused - "waits for c1" on c2 scontrol ping
start_controller c1
same "the agents find the leader with no restart" c1 "$(settled)"

echo "-- a standby's machine"
join n2 c2
on c3 skerry agent --config /run/slurm.conf </dev/null >>"$scratch/logs/c3-agent" 2>&1 &
disown
eventually "nodes join through a standby, and on one" prints c3,n1,n2 \
    on c2 sh -c 'sinfo -hN -t idle,mixed -o %N | paste -sd,'
same "srun works from there" $'c3\nn1\nn2' "$(alice_on c2 srun -Q -N3 hostname | sort)"
on c2 skerry backup /run/backup >/dev/null
pass "so does a backup"
refused "a user there takes none" "only root or the controller's user" alice_on c2 skerry backup stolen
refused "and has nobody take over" "Invalid user id" alice_on c2 scontrol takeover

on c2 sh -c 'echo KillWait=3 >>/run/slurm.conf'
eventually "a standby with other settings is named" refused - "c2: its slurm.conf is not the leader's" on login skerry doctor
on c2 sed -i '$d' /run/slurm.conf

echo "-- faults"
ride srun login srun -Q -N3 sh -c "$(lasting srun)"
ride salloc login salloc -Q -w n2 sh -c "$(lasting salloc) && srun hostname"
alice_on login touch acknowledged unacknowledged
for stream in a b; do
    on login setpriv --reuid=4001 --regid=4001 --clear-groups submit-until-told $stream </dev/null &
    riders[$stream]=$!
done
for round in 1 2 3 4 5; do
    for fault in kill_the_leader freeze_the_leader part_the_leader_from_etcd kill_a_member; do
        $fault "$(settled)"
    done
    [ $round -gt 2 ] || unplug_the_leader "$(settled)"
    [ $round -gt 2 ] || hand_over "$(settled)"
done
touch "$home/stream.done"
wait "${riders[a]}" "${riders[b]}"

echo "-- no quorum"
settled >/dev/null
crash e1
crash e2
for machine in login c2; do
    eventually "ping on $machine says what is wrong" refused - "has no quorum" on $machine scontrol ping
done
refused "so does sbatch" "has no quorum" alice_on login env -u SKERRY_EXPLAIN sbatch --wrap true
start_etcd e1
start_etcd e2

echo "-- a standby is away for long, while large scripts come"
settled >/dev/null
on c1 scontrol takeover c1
stop c2
for part in 1 2 3; do
    for number in $(seq 16); do
        { echo "#!/bin/sh $part $number"; head -c 3M /dev/zero | tr '\0' '#'; } >"$home/large.sh"
        large=$(alice_on c1 sbatch --parsable -H -J large large.sh)
    done
    echo "after $((part * 48)) MiB of scripts, etcd's file has $(etcd_mib) MiB"
done
[ "$(etcd_mib)" -lt 96 ] || fail "etcd's size does not stay flat"
start_controller c2
settled >/dev/null
logged c2 "copying the state from" || fail "the log was not trimmed"
on c1 scontrol takeover c2
on c2 scontrol write batch_script "$large" - | cmp - "$home/large.sh"
pass "it catches up, and leads with the last script whole"
on c2 scancel -n large

echo "-- the verdict"
touch "$home/lasting.done"
for rider in sbatch-wait srun salloc; do
    wait "${riders[$rider]}" || fail "$rider ended with status $?: $(cat "$home/$rider.out")"
done
same "sbatch --wait, srun and salloc rode through" "whole whole whole whole whole n2" \
    "$(cat "$home"/{batch,sbatch-wait,srun,salloc}.out | xargs)"
same "they started once on each node" "1 3 1" "$(for rider in sbatch-wait srun salloc; do
    wc -l <"$home/$rider.starts"
done | xargs)"
eventually "the queue is empty" prints "" on login squeue -h
same "every one of $(acknowledged) submissions was acknowledged" "" "$(cat "$home/unacknowledged")"
same "no id was given twice" "" "$(cut -d' ' -f1 "$home/acknowledged" | sort | uniq -d)"
same "each job ran once, and no other did" "" "$(diff <(sort "$home/acknowledged") <(sort "$home/ran"))"
same "each is in the history, and none was killed" "" "$(diff <(sed 's/$/ COMPLETED/' "$home/acknowledged" | sort) \
    <(history_at login | awk -F'|' '$2 ~ /^[ab]-/ { print $1, $2, $3 }' | sort))"
history_at login >"$scratch/history"
contains "the history begins under one controller" "|early|COMPLETED|" "$(cat "$scratch/history")"
for controller in "${controllers[@]}"; do
    settled >/dev/null
    on "$controller" scontrol takeover "$controller"
    same "$controller has the same history" "" "$(history_at "$controller" | diff - "$scratch/history")"
done

echo "-- back to one"
held=$(alice_on login sbatch --parsable -H -o /dev/null --wrap true)
settled >/dev/null
on c3 scontrol takeover c3
on c3 scontrol shutdown controller
for controller in "${controllers[@]}"; do
    eventually "$controller stops" on "$controller" sh -c 'test ! -e "/proc/$(cat /run/daemon.pid)"'
done
for member in "${members[@]}"; do
    crash "$member"
done
configure c3
start_controller c3
eventually "the agents find it" prints "Slurmctld(primary) at c3 is UP" on login scontrol ping
alice_on login scontrol release "$held"
eventually "a job from before runs" prints COMPLETED on login squeue -h -t all -o %T -j "$held"
same "the history is whole" "" "$(history_at login | grep -v "^${held}[|.]" | diff - "$scratch/history")"
has_passed=yes
