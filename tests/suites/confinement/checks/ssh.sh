# shellcheck shell=bash
# A real sshd, with the lines of docs/ssh.md in Debian's own PAM configuration.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

scratch=$(mktemp -d -p /run)
chmod 755 "$scratch"
at_exit rm -rf "$scratch"
cp /etc/pam.d/sshd "$scratch/stock"
at_exit cp "$scratch/stock" /etc/pam.d/sshd

# set_up PATTERN: adds the documented lines, those for sessions after the line that matches.
set_up() {
    grep '^account ' docs/ssh.md >"$scratch/account"
    grep '^session ' docs/ssh.md >"$scratch/session"
    sed -e "/^@include common-account/r $scratch/account" -e "/$1/r $scratch/session" "$scratch/stock" >/etc/pam.d/sshd
}
set_up '^@include common-session'
groupadd admins
at_exit groupdel admins

ssh-keygen -q -t ed25519 -N '' -f "$scratch/host"
ssh-keygen -q -t ed25519 -N '' -f "$scratch/key"
mkdir -p /run/sshd
/usr/sbin/sshd -D -f /dev/null -h "$scratch/host" -E "$scratch/log" -o ListenAddress=127.0.0.1:2222 \
    -o UsePAM=yes -o "AuthorizedKeysFile=$scratch/key.pub" -o PidFile=none &
listener=$!
at_exit kill "$listener"

# log_in USER ARGUMENT...
log_in() {
    ssh -F /dev/null -p 2222 -i "$scratch/key" -o BatchMode=yes -o "UserKnownHostsFile=$scratch/known" "$1@127.0.0.1" "${@:2}"
}
echo "[127.0.0.1]:2222 $(cat "$scratch/host.pub")" >"$scratch/known"
eventually "root needs no job" log_in root true
refused "a user without a job is told why not" "alice has no running job on this node" log_in alice true

job=$(submit --gpus=a100:1 --mem=200 <<<"grep Cpus_allowed_list /proc/self/status; exec sleep 600")
has_started() { output_of "$job" | grep Cpus; }
eventually "the job runs" has_started
refused "another user's job admits nobody" "bob has no running job" log_in bob true
same "a login has the job's cores, and a command's output is its own" "$(output_of "$job")" \
    "$(log_in alice grep Cpus_allowed_list /proc/self/status 2>&1)"
contains "an interactive login is told its job" "part of job $job" "$(log_in alice -tt <<<exit 2>&1)"
# shellcheck disable=SC2016
same "a login opens only the job's GPU" /dev/nvidia0 \
    "$(log_in alice 'for gpu in /dev/nvidia[0-3]; do head -c 0 $gpu 2>/dev/null && echo $gpu; done')"
# shellcheck disable=SC2016
same "a login's shell finds the job's variables" "$job 0" \
    "$(log_in alice 'eval "$(skerry login-env)"; echo $SLURM_JOB_ID $CUDA_VISIBLE_DEVICES')"

if grep -q pam_systemd /etc/pam.d/common-session; then
    set_up pam_loginuid
    refused "a place before pam_systemd is refused" "must come after pam_systemd" log_in alice true
fi
set_up user_readenv=1
refused "a place after the user's environment is refused" "must come before pam_env" log_in alice true
set_up '^@include common-session'

log_in alice 'setsid -f sleep 601 >/dev/null 2>&1; exec sleep 602' >/dev/null 2>&1 &
login=$!
eventually "a login and its daemon run" prints 2 pgrep -c -u alice -f '^sleep 60[12]$'
restart_agent
scancel "$job"
becomes "the job ends" CANCELLED "$job"
same "and has taken both with it" "" "$(pgrep -u alice -f '^sleep 60[12]$')"
if wait "$login"; then
    fail "the login ended well"
fi
refused "its owner is refused again" "no running job" log_in alice true

job=$(submit --mem=100 <<<"await never")
awaits "$job" never
log_in alice use-memory 20M >/dev/null
if log_in alice use-memory 300M >/dev/null 2>&1; then
    fail "a login had more memory than its job"
fi
pass "a login has no more memory than its job"
scancel "$job" 2>/dev/null || true
eventually "the node is idle" prints "" squeue -h

# As if the agent had stopped.
sed -i "s|skerry pam|& --run-dir=$scratch|" /etc/pam.d/sshd
refused "without an agent a user is told so" "agent is not running" log_in bob true
gpasswd --add bob admins >/dev/null
same "but an administrator gets in" bob "$(log_in bob whoami)"
sed -i 's|/usr/bin/skerry|/missing|' /etc/pam.d/sshd
same "and root even without the binary" root "$(log_in root whoami)"
kill -0 "$listener"
pass "sshd's listener has outlived every job"
