# shellcheck shell=bash
# Jobs outlive the process that holds their unit open, and the package's removal.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

job=$(submit <<<'await holder; await removal; exit 6')
awaits "$job" holder
holder=$(property skerry-jobs MainPID)
kill "$holder"
eventually "the unit's sleep is gone" gone "$holder"
let_on "$job" holder
awaits "$job" removal

dpkg --remove skerry >/dev/null 2>&1
dpkg --install skerry.deb >/dev/null
systemctl start skerry-controller skerry-agent
let_on "$job" removal
becomes "a new installation takes the job up" "FAILED|6:0" "$job"

eventually "the unit is held open again once it is empty" pgrep --uid root --full --exact '/bin/sleep infinity'
same "and the agent runs jobs in it" node "$(as_alice srun hostname)"
node_becomes "the node is free" idle
