# shellcheck shell=bash
# Installs the package as the administrator's guide says.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

dpkg --install skerry.deb >/dev/null
same "the package starts nothing" "" "$(systemctl list-units --no-legend --state=active 'skerry-*')"
sed 's/^SlurmctldHost=.*/SlurmctldHost=node/' /usr/share/doc/skerry/examples/config/minimal/slurm.conf >$conf
systemctl enable --quiet --now skerry-controller skerry-agent || {
    show_logs
    fail "the units do not start"
}
node_becomes "the node joins" idle

run_checks tests/suites/systemd files readiness sandbox site jobs upgrade watchdog holder removal
