# shellcheck shell=bash
# The dashboard of `skerry up`, in headless Chromium. SCREENSHOTS names a folder for a picture of each page.
# shellcheck source=tests/suites/lib/checks.sh
. tests/suites/lib/checks.sh
need chromium chromium-driver python3-selenium

browse=$PWD/tests/suites/views/dashboard/browse.py
work=$(mktemp -d)
at_exit rm -rf "$work"
cd "$work"

# Debian's Python, since it has Debian's Selenium. It finds the link where a user would.
# shellcheck disable=SC2094
"$SKERRY" up --nodes 3 --hardware dgx-a100 -- /usr/bin/python3 -B "$browse" said 2>said ||
    fail "the dashboard: $(sed 's/token=.*//' said)"
