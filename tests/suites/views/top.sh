#!/bin/bash
# Drives `skerry top` in tmux's pseudo-terminal, on a login node of a cluster on loopback.
. tests/suites/lib/checks.sh
need tmux

dir=$(mktemp -d /tmp/skerry-top-XXXXXX)
at_exit rm -rf "$dir"
"$SKERRY" link "$dir/bin"
ln -s "$(realpath "$SKERRY")" "$dir/bin/skerry"
export PATH=$dir/bin:$PATH SLURM_CONF=$dir/slurm.conf SKERRY_RUN_DIR=$dir/run
unset NO_COLOR TMUX
cd "$dir"
cat >slurm.conf <<EOF
ClusterName=viewed
SlurmctldPort=0
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool/%n
TaskPlugin=task/none
KillWait=1
DefMemPerCPU=1024
NodeName=n[1-2] NodeAddr=127.0.0.1 Port=0 Hardware=dgx-a100 RealMemory=1048576 Pretend=YES
EOF

daemons=()
start() {
    skerry "$@" >>daemons.log 2>&1 &
    daemons+=($!)
}

stop_all() {
    timeout 10 scancel --me
    for _ in $(seq 100); do
        [ -n "$(timeout 1 squeue -h)" ] || break
        sleep 0.1
    done
    kill "${daemons[@]}"
    wait
}

at_exit stop_all
start controller
start agent --node n1
start agent --node n2
eventually "the nodes are idle" prints idle sinfo -h -o %t
port=$(sed -n 's/.*with TLS on port //p' daemons.log)
sed -i "s/^SlurmctldPort=0/SlurmctldPort=$port/" slurm.conf
# Only an admin host may act for root, who runs this suite.
skerry token create --admin --nodes door --out token >/dev/null 2>&1
SKERRY_RUN_DIR=$dir/door env -u SLURM_CONF skerry agent --node door --login --state-dir door-state \
    --join "127.0.0.1:$port" --token-file token >>daemons.log 2>&1 &
daemons+=($!)
eventually "the login node has joined" env SKERRY_RUN_DIR="$dir/door" scontrol ping

tm() { tmux -S "$dir/tmux" -f /dev/null "$@"; }
press() { tm send-keys -t top "$@"; }
shows() { tm capture-pane -p -t top | tee /dev/stderr | grep -F -- "$1" >/dev/null; }
sees() { PATIENCE=30 eventually "$1" shows "$2"; }
pane() { tm display-message -p -t top "$1"; }
top() { press "clear; $1 sh -c 'echo \$\$ >pid; exec skerry top'; echo ended \$? \$(stty -g | cmp - modes && echo intact)" Enter; }
is_gone() { ! grep -s '^State:.[^Z]' "/proc/$(cat pid)/status"; }

refused "without a terminal it says so" "needs a terminal" skerry top

sbatch -Q -J '<script>' --gpus=4 -w n1 --wrap 'printf "\033]2;stolen\007\033[31mepoch\033[0m one\n10%%\r99%%\n"
    until [ -e go ]; do sleep 0.1; done; echo epoch two; sleep 300'
sbatch -Q -J $'\e]2;stolen\a\e[2J' --gpus=2 -w n2 --wrap 'sleep 300'
sbatch -Q -J large --gpus=16 --wrap true

SKERRY_RUN_DIR=$dir/door tm new-session -d -s top -x 120 -y 32 'bash --norc'
at_exit tm kill-server
tm pipe-pane -t top "cat >>$dir/written"
press 'stty -g >modes' Enter
top ''
sees "a job named like markup is listed" '<script>'
sees "escape codes in a name are spelled out" '\x1b]2;stolen\x07\x1b[2J'
sees "a waiting job has its reason" Resources
letter=$(id -un | cut -c1 | tr '[:lower:]' '[:upper:]')
sees "GPUs show their owner" "$letter $letter $letter $letter "
sees "and are counted" '6 of 16 in use'
scontrol update nodename=n2 state=drain reason=fans
sees "a change comes by itself" '6 out'
press Tab
sees "the list of nodes has the reason" fans
scontrol update nodename=n2 state=resume

press Tab End w
sees "why answers" 'What keeps it waiting'
press Escape
sees "Esc goes back" 'Jobs: 2 started, 1 waiting'
press / SCRIPT Enter
sees "the filter narrows the list" 'Jobs with SCRIPT: 1 started, 0 waiting'
press Enter
sees "a job has details" "$dir/slurm-1.out"
press l
sees "the log is text" 'epoch one'
touch go
sees "and is followed" 'epoch two'
same "no escape code of a job's has reached the terminal" 0 "$(grep -c $'\e]2;stolen' written || true)"

press c
sees "cancelling asks first" 'Cancel?'
press n
sees "and takes no for an answer" 'Nothing was cancelled'
same "so the job runs on" RUNNING "$(squeue -h -j 1 -o %T)"
press c y
sees "a yes cancels it, and its page stays" CANCELLED
press Escape
sees "the job has left the queue" 'No job matches'
press Escape
sees "Esc clears the filter" 'Jobs: 1 started'
press '?'
sees "the keys are listed" 'Only my jobs'
press Space

tm resize-window -t top -x 20 -y 5
sees "a tiny terminal is told so" 'Too small'
tm resize-window -t top -x 44 -y 10
sees "a small one keeps the queue" large
tm resize-window -t top -x 120 -y 32
sees "a large one has the map again" '· free'

kill -KILL "${daemons[0]}"
wait "${daemons[0]}" 2>/dev/null || true
daemons=("${daemons[@]:1}")
sees "a controller that is away is told of" 'controller away'
start controller
sees "and so is its return" 'The controller has restarted'
sbatch -Q -H -J afterwards --wrap true
sees "the view is live again" afterwards

press q
sees "q restores the terminal's modes" 'ended 0 intact'
same "and its screen and cursor" '0 1' "$(pane '#{alternate_on} #{cursor_flag}')"

top NO_COLOR=1
sees "it runs without colour" afterwards
same "and uses none" 0 "$(tm capture-pane -ep -t top | grep -cE '[34]8;5;' || true)"
kill "$(cat pid)"
sees "SIGTERM restores the terminal" 'ended 143 intact'

press "clear; sh -c 'echo \$\$ >pid; exec skerry top'" Enter
sees "it starts once more" afterwards
press C-z
sees "Ctrl-Z gives the shell its terminal" Stopped
press fg Enter
sees "and fg draws the screen anew" afterwards
tm new-session -d -s spare 'bash --norc'
tm kill-session -t top
eventually "it ends with its terminal" is_gone
