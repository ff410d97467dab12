# shellcheck shell=bash
# What the package puts on a machine.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

same "dpkg finds the files as packaged" "" "$(dpkg --verify skerry)"
same "systemd has nothing to say about the units" "" "$(systemd-analyze verify /usr/lib/systemd/system/skerry-* 2>&1)"

commands=(sacct sacctmgr salloc sattach sbatch sbcast scancel scontrol sdiag sinfo sprio squeue sreport srun sshare sstat)
for command in "${commands[@]}"; do
    [ "/usr/bin/$command" -ef /usr/bin/skerry ] || fail "$command is no link to skerry"
    [ -s "/usr/share/man/man1/$command.1.gz" ] || fail "$command has no manual page"
    [ -s "/usr/share/bash-completion/completions/$command" ] || fail "$command has no completion"
done
pass "each of Slurm's commands has its link, manual page and completion"

for file in proto/skerry/v1/{controller,job}.proto monitoring/{alerts.yml,grafana.json,prometheus.yml}; do
    [ -s "/usr/share/skerry/$file" ] || fail "$file is missing"
done
pass "the API's descriptions and the monitoring files are there"

contains "man shows sbatch's options" --gpus-per-node "$(man sbatch)"
contains "man shows the agent's options" --cgroup-unit "$(man skerry-agent)"

# completions WORD...: what bash offers for the last word.
completions() (
    set +eu
    # shellcheck source=/dev/null
    . /usr/share/bash-completion/bash_completion
    __load_completion "$1"
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE=$* COMP_POINT=${#COMP_LINE}
    "$(complete -p "$1" | sed 's/.*-F \([^ ]*\).*/\1/')" "$1" "${*: -1}" "${*: -2:1}" 2>/dev/null
    echo "${COMPREPLY[@]}"
)
contains "bash completes sbatch's options" --partition "$(completions sbatch --parti)"
contains "bash completes skerry's commands" controller "$(completions skerry contr)"
