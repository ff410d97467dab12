# shellcheck shell=bash
# What every suite starts with. A suite runs as root, from the top of the checkout, and stops at its first failure.
set -euo pipefail
export LC_ALL=C.UTF-8 PATH=$PATH:/usr/sbin:/sbin

# need PACKAGE...: installs those of Debian's packages that are missing.
need() {
    local package missing=()
    for package; do
        [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    apt-get -o DPkg::Lock::Timeout=300 update -qq
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qqy --no-install-recommends \
        "${missing[@]}" >/dev/null
}

undoings=()

# at_exit COMMAND...: runs it when the suite ends, the latest first.
at_exit() {
    undoings=("$(printf '%q ' "$@")" "${undoings[@]}")
}

undo_all() {
    local undoing
    for undoing in "${undoings[@]}"; do
        eval "$undoing" || true
    done
}
trap undo_all EXIT
trap 'exit 130' INT TERM

pass() {
    echo "ok: $1"
}

fail() {
    echo "FAILED: $1" >&2
    exit 1
}

# same WHAT EXPECTED ACTUAL
same() {
    [ "$2" = "$3" ] || fail "$1: expected '$2', but got '$3'"
    pass "$1"
}

# contains WHAT PART TEXT
contains() {
    [[ $3 == *"$2"* ]] || fail "$1: expected '$2' in '$3'"
    pass "$1"
}

# refused WHAT PART COMMAND...: the command fails, and its message has that part.
refused() {
    local said
    if said=$("${@:3}" 2>&1); then
        fail "$1: it was allowed: $said"
    fi
    contains "$1" "$2" "$said"
}

# prints EXPECTED COMMAND...: a condition for `eventually`.
prints() {
    local said
    said=$("${@:2}") || return
    echo "$said"
    [ "$said" = "$1" ]
}

# eventually WHAT COMMAND...: tries it until it succeeds, for at most PATIENCE seconds.
eventually() {
    local said deadline=$((SECONDS + ${PATIENCE:-90}))
    until said=$("${@:2}" 2>&1); do
        [ $SECONDS -lt $deadline ] || fail "$1: it never came about. The last try said: $said"
        sleep 0.1
    done
    pass "$1"
}
