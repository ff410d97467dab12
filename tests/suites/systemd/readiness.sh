# shellcheck shell=bash
# A unit counts as started only once its daemon can serve.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

systemctl stop skerry-agent skerry-controller
for unit in skerry-agent skerry-controller; do
    same "$unit stops cleanly" success "$(property $unit Result)"
done

systemctl start skerry-controller
scontrol shutdown controller
eventually "after scontrol shutdown the controller stays stopped" prints "dead 99" \
    sh -c 'systemctl show skerry-controller --value -p SubState -p ExecMainStatus | sort -r | xargs'

cp $conf /tmp/sound.conf
echo 'PartitionName=broken MaxTime=soon' >>$conf
refused "a controller that cannot start is not reported as started" failed systemctl start skerry-controller
systemctl stop skerry-controller
eventually "the journal says why" journalctl --quiet --unit=skerry-controller --grep='slurm.conf.*soon'
cp /tmp/sound.conf $conf

# Commands retry, so only the sockets show whether a daemon was ready in time.
systemctl start skerry-controller
listens "$(property skerry-controller MainPID)" || fail "the controller was ready before it listened"
systemctl start skerry-agent
listens "$(property skerry-agent MainPID)" || fail "the agent was ready before it listened"
pass "a started daemon listens"
node_becomes "the node is back" idle

before=$(ls /run/skerry)
systemctl restart skerry-controller
same "the controller's restart leaves the agent's sockets" "$before" "$(ls /run/skerry)"

processes=$(property skerry-controller MainPID; property skerry-agent MainPID)
echo 'KillWait=3' >>$conf
systemctl reload skerry-controller skerry-agent
contains "a reload takes up slurm.conf" "= 3 sec" "$(scontrol show config | grep ^KillWait)"
as_alice srun true
same "a reload restarts nothing" "$processes" "$(property skerry-controller MainPID; property skerry-agent MainPID)"
