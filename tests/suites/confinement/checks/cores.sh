# shellcheck shell=bash
# A job cannot widen its binding.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

if [ "$(lscpu --parse=SOCKET,CORE | grep -v '^#' | sort -u | wc -l)" -lt 2 ]; then
    echo "this machine has one core, so cores are left to the virtual machine"
    exit
fi

jobs=()
for _ in 1 2; do
    jobs+=("$(submit --cpus-per-task=1 <<'JOB'
echo "given: $(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)"
echo "widest: $(widest-cpus)"
echo "widest in a step: $(srun --cpu-bind=none widest-cpus)"
await end
JOB
    )")
done
for job in "${jobs[@]}"; do
    awaits "$job" end
    given=$(said "$job" given)
    [ "$given" != "$(widest-cpus)" ] || fail "job $job has all of the machine"
    same "a job that asks for every CPU keeps its own" "$given" "$(said "$job" widest)"
    same "so does its step" "$given" "$(said "$job" "widest in a step")"
done
[ "$(said "${jobs[0]}" given)" != "$(said "${jobs[1]}" given)" ] || fail "two jobs have the same core"

for job in "${jobs[@]}"; do
    let_on "$job" end
    becomes "job $job ends" "COMPLETED|0:0" "$job"
done
