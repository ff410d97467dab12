# shellcheck shell=bash
# A job has the memory that it asked for, and no more.
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

job=$(submit --mem=100M <<<'use-memory 60M')
becomes "a job within its memory completes" "COMPLETED|0:0" "$job"

job=$(submit --mem=100M <<<'use-memory 200M')
becomes "a job beyond it is OUT_OF_MEMORY" "OUT_OF_MEMORY|0:125" "$job"
contains "and its output says so" "oom_kill event in StepId=$job.batch" "$(output_of "$job")"

job=$(submit --mem=100M <<<'dd if=<(yes) of=cached bs=1M count=200 iflag=fullblock conv=fsync; rm cached')
# Only the virtual machine has a disk.
if [ "$MACHINE" = vm ]; then
    becomes "the page cache kills no job" "COMPLETED|0:0" "$job"
else
    becomes "files in memory count" "OUT_OF_MEMORY|0:125" "$job"
    rm -f /home/alice/cached
fi

job=$(submit --mem=300M <<'JOB'
srun --mem=60M use-memory 120M
echo "small step: $?"
srun use-memory 120M
JOB
)
becomes "a step beyond its own memory is OUT_OF_MEMORY" "OUT_OF_MEMORY|0:125" "$job.0"
becomes "the next step has all of the job's" "COMPLETED|0:0" "$job.1"
becomes "and the job goes by its script" "COMPLETED|0:0" "$job"
same "srun failed" 1 "$(said "$job" "small step")"
contains "and said why" "task 0: Out Of Memory" "$(output_of "$job")"

job=$(submit --mem=100M <<<'kill -KILL $$')
becomes "another SIGKILL is not taken for a lack of memory" "FAILED|0:9" "$job"
