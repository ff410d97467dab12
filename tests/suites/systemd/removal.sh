# shellcheck shell=bash
# Purging the package stops its units, and loses no record.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

job=$(submit <<<'exit 4')
becomes "a job has ended" "FAILED|4:0" "$job"
node_becomes "the node is free" idle

dpkg --purge skerry >/dev/null 2>&1
same "no unit is left running" "" "$(systemctl list-units --no-legend --state=active 'skerry-*')"
same "no command or link is left" "" "$(find /usr/bin /etc/systemd -name 'skerry*' -o -lname '*skerry*')"

dpkg --install skerry.deb >/dev/null
systemctl start skerry-controller skerry-agent
same "a new installation has the old records" "FAILED|4:0" "$(record "$job")"
same "and runs jobs" node "$(as_alice srun hostname)"
