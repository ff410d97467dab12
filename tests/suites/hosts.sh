#!/usr/bin/env bash
# shellcheck disable=SC2016 # Jobs expand their own variables.
# A cluster of separate machines, each made of namespaces: joining by token, login nodes, stateless
# nodes, removal, and a network that fails.
# shellcheck source=tests/suites/lib/checks.sh
. tests/suites/lib/checks.sh
need iproute2 procps util-linux
declare -A address=([head]=192.0.2.1 [login]=192.0.2.2 [n1]=192.0.2.11 [n2]=192.0.2.12
    [box]=192.0.2.13 [stranger]=192.0.2.99)
# shellcheck source=tests/suites/lib/namespaces.sh
. tests/suites/lib/namespaces.sh

# give_token MACHINE [OPTION...]: makes a token, and leaves it in /run/token there.
give_token() {
    local token
    token=$(on head skerry token create "${@:2}" 2>/dev/null)
    cut -d. -f3 <<<"$token" >>"$scratch/secrets"
    printf '%s\r\n' "$token" | put "$1" /run/token
}

# job_is WHAT STATE JOB
job_is() {
    eventually "$1" prints "$2" on head squeue -h -t all -o %T -j "$3"
}

submit() {
    alice_on login sbatch --parsable "$@"
}

# has_written NODE NAME.RESTARTS
has_written() {
    grep -q "^$1 .* $2\$" "$scratch/home/holdings"
}

joining=(agent --join head --token-file /run/token)
install -m 755 tests/suites/hosts/hold-gpus "$scratch/bin"
for machine in head login n1 n2 box stranger; do
    power_on "$machine"
done

# Only the controller's machine has these files.
put head /run/etc/slurm.conf <<'END'
ClusterName=hosts
SlurmctldHost=head
AccountingStoragePass=never-leaves-the-controller
CertificateLifetime=12hours
SlurmdTimeout=10
KillWait=2
SchedulerParameters=requeue_delay=0
DefMemPerCPU=100
Include /run/etc/parts/nodes.conf
PartitionName=all Nodes=ALL Default=YES
END
put head /run/etc/parts/nodes.conf <<'END'
NodeName=DEFAULT Pretend=YES CPUs=4 RealMemory=1000 Hardware=pair.txt
NodeName=n1 Weight=2
NodeName=n2 Weight=1
NodeName=n3 Weight=3 NodeHostname=box
NodeName=head Weight=4
END
printf '\tGPU0\tGPU1\nGPU0\t X \tNV4\nGPU1\tNV4\t X \n' | put head /run/etc/parts/pair.txt
on head chmod a+r /run/etc/slurm.conf
start head controller --config /run/etc/slurm.conf
eventually "the controller answers" on head scontrol ping

echo "-- joining"
on head skerry agent --config /run/etc/slurm.conf </dev/null >>"$scratch/logs/head" 2>&1 &
disown
for machine in n1 n2; do
    give_token $machine
    start $machine "${joining[@]}"
done
give_token login
start login "${joining[@]}" --login
give_token box --nodes n3 --reusable
on box cat /run/token >"$scratch/image-token"
start box "${joining[@]}"
eventually "the nodes join, and the login node is not among them" \
    prints "head,n[1-3] idle" on head sinfo -h -o "%N %T"
eventually "the login node reaches the controller" alice_on login scontrol ping

echo "-- working from the login node"
submit -W -w n1 --gpus=1 -o one.out --wrap \
    'echo "$(id -un) $(hostname) $SLURM_SUBMIT_HOST $CUDA_VISIBLE_DEVICES"; grep -q Hardware $SLURM_CONF' >/dev/null
same "a batch job runs, and finds the configuration" "alice n1 login 0" "$(cat "$scratch/home/one.out")"
same "srun reaches every machine, with its input" $'box hi\nhead hi\nn1 hi\nn2 hi' \
    "$(echo hi | alice_on login srun -Q -N4 sh -c 'echo "$(hostname) $(cat)"' | sort)"
same "tasks know where srun is" "${address[login]}" \
    "$(alice_on login srun -Q -w n2 printenv SLURM_LAUNCH_NODE_IPADDR)"
submit -W -N4 -o all.out --wrap \
    'sbcast one.out /var/lib/local/copy && srun sh -c "test -s /var/lib/local/copy -a -r \$SLURM_CONF && hostname"' >/dev/null
same "a batch job's sbcast and srun reach the other nodes" $'box\nhead\nn1\nn2' "$(sort "$scratch/home/all.out")"
refused "root on the login node is no administrator" "Invalid user id" \
    on login scontrol update nodename=n1 state=drain reason=test

echo "-- configuration"
contains "commands find it on a machine with no slurm.conf" "n[1-3]" "$(alice_on login skerry config check)"
on head sh -c 'echo CertificateLifetime=8seconds >>/run/etc/slurm.conf; scontrol reconfigure'
for machine in login n1; do
    eventually "$machine takes up a change" on $machine grep -q =8seconds /run/skerry/conf/slurm.conf
done

echo "-- restarts and renewal, under a step"
alice_on login srun -Q -w n1,n2 sh -c 'touch "step.$SLURMD_NODENAME"; until [ -e step.done ]; do sleep 0.1; done; echo whole' \
    </dev/null >"$scratch/step.out" 2>&1 &
srun=$!
eventually "the step runs" test -e "$scratch/home/step.n1" -a -e "$scratch/home/step.n2"
stop n1
stop login
on n1 rm /run/token
start n1 agent
start login agent
# They now have a term of 8 s, which passes.
eventually "agents come back with no options" alice_on login scontrol ping
expiry_of_n1() {
    on head skerry member list --json | tr -d ' \n' | grep -o '"name":"n1"[^}]*' | grep -oP '"expires":\K[0-9]+'
}
is_short_lived() { [ "$(expiry_of_n1)" -le $(($(date +%s) + 8)) ]; }
is_past() { [ "$(date +%s)" -gt "$1" ]; }
eventually "n1 has a short term" is_short_lived
eventually "its first term passes" is_past "$(expiry_of_n1)"
touch "$scratch/home/step.done"
wait $srun || fail "srun failed: $(cat "$scratch/step.out")"
same "the step is unharmed" $'whole\nwhole' "$(cat "$scratch/step.out")"
same "the node still works, past its first term" n1 "$(alice_on login srun -Q -w n1 hostname)"
on head sh -c 'echo CertificateLifetime=12hours >>/run/etc/slurm.conf; scontrol reconfigure'

echo "-- names"
give_token stranger
refused "a node's name cannot be taken" "is enrolled as n1" on stranger skerry "${joining[@]}" --node n1
refused "nor as a login node" "omit --login" on stranger skerry "${joining[@]}" --node n1 --login
refused "nor a login node's" "is enrolled as login" on stranger skerry "${joining[@]}" --node login --login
refused "nor the controller's" "is a controller's name" on stranger skerry "${joining[@]}" --node head
refused "a machine that is no controller is named" "n1:6817: nothing listens there" \
    on stranger skerry agent --join n1 --token-file /run/token
cut_off stranger
refused "a controller that cannot be reached is named" "cannot join through head:6817" \
    on stranger timeout 60 skerry "${joining[@]}"
let_back stranger

echo "-- a stateless node"
job=$(submit -w n3 --gpus=1 --wrap 'hold-gpus stateless')
eventually "it runs a job" has_written n3 stateless.0
power_off box
rm -r "$scratch/disks/box"
put stranger /run/token <"$scratch/image-token"
refused "its token is refused from another address" "${address[stranger]}" \
    on stranger skerry "${joining[@]}" --node n3
power_on box
put box /run/token <"$scratch/image-token"
start box "${joining[@]}"
eventually "it comes back with nothing stored, and the lost job runs again" has_written n3 stateless.1
touch "$scratch/home/stateless.done"
job_is "that job ends" COMPLETED "$job"
same "srun trusts its new key" box "$(alice_on login srun -Q -w n3 hostname)"

echo "-- a node is cut off"
job=$(submit --gpus=2 --wrap 'hold-gpus long')
eventually "a job holds both GPUs of n2" has_written n2 long.0
alice_on login srun -Q -w n1,n2 sh -c 'touch "doomed.$SLURMD_NODENAME"; sleep 100' </dev/null >"$scratch/doomed.out" 2>&1 &
srun=$!
eventually "a step spans n1 and n2" test -e "$scratch/home/doomed.n1" -a -e "$scratch/home/doomed.n2"
cut_off n2
eventually "the job runs again on n1" has_written n1 long.1
status=0
wait $srun || status=$?
[[ $status != 0 && $status != 124 ]] || fail "srun ended with status $status: $(cat "$scratch/doomed.out")"
pass "the srun that spanned it fails, and does not hang"
waiting=()
for name in a b c d; do
    waiting+=("$(submit -w n2 --gpus=1 --wrap "hold-gpus $name 10")")
done
echo "none none mark" >>"$scratch/home/holdings"
eventually "the cut-off run goes on meanwhile" \
    grep -qzP '(?s)mark\n.*n2 0,1 long\.0' "$scratch/home/holdings"
let_back n2
for each in "${waiting[@]}"; do
    job_is "job $each runs on n2 once it is back" COMPLETED "$each"
done
same "the stale run is gone" "" "$(on n2 pgrep -f hold-gpus || true)"
touch "$scratch/home/long.done"
job_is "the requeued run ends" COMPLETED "$job"
same "both GPUs of n2 had new holders" "0 1" \
    "$(awk '$1 == "n2" && $3 ~ /^[a-d]/ { print $2 }' "$scratch/home/holdings" | sort -u | xargs)"
same "no GPU was given twice" "" "$(awk -f tests/suites/hosts/overlaps.awk "$scratch/home/holdings")"
contains "the check would see it" "n2:0 was held by long.0" \
    "$(echo n2 0,1 long.0 | awk -f tests/suites/hosts/overlaps.awk "$scratch/home/holdings" -)"

echo "-- removal"
on head skerry member remove n2 >/dev/null
eventually "a removed node is told" logged n2 "this node is shut out"
eventually "its users are told" refused - "shut out" alice_on n2 squeue
job=$(submit -w n2 --wrap true)
stop n2
refused "its key and its old token no longer help" "does not let n2 join" on n2 skerry "${joining[@]}"
job_is "it is given no work" PENDING "$job"
give_token n2
start n2 "${joining[@]}"
job_is "a new token lets it back" COMPLETED "$job"

echo "-- secrets"
same "keys are their owner's alone" "600 root" \
    "$(find "$scratch"/disks/*/skerry/agent -name key.pem -exec stat -c '%a %U' {} + | sort -u)"
refused "a user cannot read a key" "Permission denied" alice_on n1 cat /var/lib/skerry/agent/n1/credentials/key.pem
echo never-leaves-the-controller >>"$scratch/secrets"
for machine in head login n1 n2 box; do
    on $machine ps axeww
done >"$scratch/processes"
contains "the list of processes has the agents" "--token-file" "$(cat "$scratch/processes")"
same "no secret is in a log, a list of processes or a stored file" "" \
    "$(grep -rlFf "$scratch/secrets" "$scratch"/{logs,processes,disks,home} || true)"
same "no key is in a log" "" "$(grep -rl 'PRIVATE KEY' "$scratch"/{logs,processes} || true)"
has_passed=yes
