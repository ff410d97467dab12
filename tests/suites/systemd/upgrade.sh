# shellcheck shell=bash
# A later package is installed under a running job.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

job=$(submit <<'JOB'
await upgrade
srun echo "step: ran"
exit 9
JOB
)
awaits "$job" upgrade
controller=$(property skerry-controller MainPID)
agent=$(property skerry-agent MainPID)
holder=$(property skerry-jobs MainPID)
echo "# the site's own" >>/etc/default/skerry-agent

dpkg --install later.deb >/dev/null
same "the later version is installed" "$(dpkg-deb --field later.deb Version)" "$(dpkg-query -Wf '${Version}' skerry)"
replaced skerry-controller "$controller" || fail "the controller was not restarted"
replaced skerry-agent "$agent" || fail "the agent was not restarted"
for unit in skerry-controller skerry-agent; do
    same "$unit runs the new binary" /usr/bin/skerry "$(readlink "/proc/$(property $unit MainPID)/exe")"
done
same "the jobs' unit is left alone" "$holder" "$(property skerry-jobs MainPID)"
contains "the site's settings are kept" "the site's own" "$(</etc/default/skerry-agent)"

waiting=$(submit <<<'echo "new job: ran"')
let_on "$job" upgrade
becomes "the job's exit code comes through the upgrade" "FAILED|9:0" "$job"
same "it started a step after the upgrade" ran "$(said "$job" step)"
becomes "a new job runs" "COMPLETED|0:0" "$waiting"
