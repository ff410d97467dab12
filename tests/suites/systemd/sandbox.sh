# shellcheck shell=bash
# What the controller may do, as the kernel reports it and as a hook finds it.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

controller=$(property skerry-controller MainPID)
status() {
    awk "/^$1:/ { print \$2 }" "/proc/$controller/status"
}
same "the controller runs as skerry" "$(id -u skerry)" "$(status Uid)"
same "it can have no capability" 0000000000000000 "$(status CapBnd)"
same "it can gain no privilege" 1 "$(status NoNewPrivs)"
same "its system calls are filtered" 2 "$(status Seccomp)"

same "its state is its own" "skerry 700" "$(stat -c '%U %a' /var/lib/skerry/controller)"
keys=$(grep -rl 'PRIVATE KEY' /var/lib/skerry --include='*.key' --include='*.pem') || fail "there are no keys"
same "keys are for their owners alone" 600 "$(xargs stat -c %a <<<"$keys" | sort -u)"

install -d -m 777 /srv/open /home/open
install /dev/stdin /usr/local/bin/try-writing <<'HOOK'
#!/bin/sh
PATH=/usr/bin
{ id -un; touch /srv/open/file /home/open/file /tmp/from-the-hook; } >/var/log/skerry/hook 2>&1
exit 0
HOOK
configure PrologSlurmctld=/usr/local/bin/try-writing
as_alice srun true
found=$(</var/log/skerry/hook)
same "its hooks run as skerry, and can write logs" skerry "${found%%$'\n'*}"
contains "the system is read-only to them" "/srv/open/file': Read-only file system" "$found"
contains "so are the homes" "/home/open/file': Read-only file system" "$found"
same "their /tmp is their own" "" "$(find /tmp -maxdepth 1 -name from-the-hook)"
