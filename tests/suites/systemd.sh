# shellcheck shell=bash
# The package and its units, under real systemd. A container may not raise its limits or delegate v1's controllers,
# so what concerns running jobs is checked in a virtual machine too.
# shellcheck source=tests/suites/lib/checks.sh
. tests/suites/lib/checks.sh
# shellcheck source=tests/suites/lib/machines.sh
. tests/suites/lib/machines.sh

load_package skerry.deb
# A package's version holds its date.
SOURCE_DATE_EPOCH=$(date -d tomorrow +%s) load_package later.deb
on_machine container tests/suites/systemd/main.sh
CHECKS=${CHECKS:-jobs upgrade} on_machine vm tests/suites/systemd/main.sh
