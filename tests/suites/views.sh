# shellcheck shell=bash
# The ways of seeing a cluster. Each script in views/ starts a cluster of its own, on loopback.
set -euo pipefail

status=0
for script in tests/suites/views/*.sh; do
    echo "-- $(basename "$script" .sh)"
    bash "$script" || status=1
done
exit $status
