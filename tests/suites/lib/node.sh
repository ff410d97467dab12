# shellcheck shell=bash
# For checks inside a throwaway machine: a cluster of that one node, and alice's jobs on it.
# shellcheck source=tests/suites/lib/checks.sh
. tests/suites/lib/checks.sh
[ -n "${MACHINE:-}" ] || fail "this changes /etc, so it runs only in a throwaway machine"
conf=/etc/skerry/slurm.conf

has_systemd() {
    [ -d /run/systemd/system ]
}

# property UNIT NAME
property() {
    systemctl show --value --property="$2" "$1"
}

# replaced UNIT PID: it is running, as another process.
replaced() {
    local process
    process=$(property "$1" MainPID)
    [ "$process" != 0 ] && [ "$process" != "$2" ] && systemctl --quiet is-active "$1"
}

# run_checks DIR NAME...: each of those scripts in a shell of its own, unless CHECKS lists only others.
run_checks() {
    local name
    for name in "${@:2}"; do
        [[ " ${CHECKS:-$name} " == *" $name "* ]] || continue
        bash "$1/$name.sh" || {
            show_logs >&2
            fail "$1/$name.sh"
        }
    done
}

show_logs() {
    if has_systemd; then
        journalctl --no-pager --lines=60 --unit='skerry-*'
    else
        tail -n 30 /var/log/{controller,agent}.log
    fi
    tail -n 10 /home/alice/*.out
} 2>&1

start_daemon() {
    if has_systemd; then
        systemctl start "skerry-$1"
    else
        setsid skerry "$1" </dev/null >>"/var/log/$1.log" 2>&1 &
        echo $! >"/run/$1.pid"
    fi
}

stop_daemon() {
    if has_systemd; then
        systemctl stop "skerry-$1"
    else
        kill "$(<"/run/$1.pid")"
        eventually "the $1 stops" gone "$(<"/run/$1.pid")"
    fi
}

restart_agent() {
    if has_systemd; then
        systemctl restart skerry-agent
    else
        stop_daemon agent
        start_daemon agent
        eventually "a new agent listens" listens "$(</run/agent.pid)"
    fi
}

# listens PID: in /run/skerry.
listens() {
    [[ $(ss -Hlxp src '/run/skerry/*') == *"pid=$1,"* ]]
}

# A zombie counts as gone.
gone() {
    ! ps -o stat= -p "$1" | grep -qv Z
}

no_process_of() {
    ! pgrep --list-full --uid "$1" --runstates R,S,D,T,t
}

node_becomes() {
    eventually "$1" prints "$2" sinfo --noheader --format=%T
}

# configure LINE...: adds to slurm.conf until the script ends.
configure() {
    local before
    before=$(mktemp)
    cat $conf >"$before"
    at_exit scontrol reconfigure
    at_exit cp "$before" $conf
    printf '%s\n' "$@" >>$conf
    scontrol reconfigure
}

as_alice() {
    setpriv --reuid=alice --regid=alice --init-groups --reset-env env --chdir=/home/alice "$@"
}

# submit [OPTION...] <SCRIPT: prints the job's id. The script may `await NAME`, which lasts until `let_on JOB NAME`.
# shellcheck disable=SC2120 # The options are optional.
submit() {
    {
        cat <<'HEAD'
#!/bin/bash
await() {
    echo "awaiting $1"
    until [ -e "/tmp/$SLURM_JOB_ID.$1" ]; do sleep 0.2; done
}
HEAD
        cat
    } | as_alice sbatch --parsable --output=%j.out "$@"
}

# awaits JOB NAME
awaits() {
    eventually "job $1 awaits '$2'" grep -qx "awaiting $2" "/home/alice/$1.out"
}

let_on() {
    touch "/tmp/$1.$2"
}

output_of() {
    cat "/home/alice/$1.out"
}

# said JOB KEY: the rest of the output's last line that starts with "KEY: ".
said() {
    sed -n "s/^$2: \?//p" "/home/alice/$1.out" | tail -n 1
}

# record JOB[.STEP]: its state and exit code, such as "FAILED|7:0".
record() {
    sacct --noheader --parsable2 --jobs="$1" --format=JobID,State,ExitCode | sed -n "s/^$1|//p" | sed 's/ by [0-9]*//'
}

state_of() {
    record "$1" | cut -d'|' -f1
}

# becomes WHAT STATE[|CODE] JOB[.STEP]
becomes() {
    local query=state_of
    [[ $2 != *'|'* ]] || query=record
    eventually "$1" prints "$2" $query "$3"
}
