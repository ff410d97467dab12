# shellcheck shell=bash
# Only a job's own GPUs open. In PCI order, the node's are nvidia0 and 2 (A100), and nvidia3 and 1 (H100).
# shellcheck source=tests/suites/lib/node.sh
. tests/suites/lib/node.sh

same "outside a job, every GPU opens" "nvidia0 nvidia1 nvidia2 nvidia3" "$(as_alice gpus-that-open)"

job=$(submit --gres=gpu:h100:2 <<'JOB'
echo "open: $(gpus-that-open)"
echo "visible: $CUDA_VISIBLE_DEVICES"
echo "the node's numbers: $SLURM_JOB_GPUS"
srun bash -c 'echo "open in a step: $(gpus-that-open)"; echo "visible in a step: $CUDA_VISIBLE_DEVICES"'
srun --gpu-bind=map_gpu:1 bash -c 'echo "bound to the second: $CUDA_VISIBLE_DEVICES"'
echo >/dev/null && script -qec true /dev/null </dev/null
JOB
)
becomes "a job with GPUs can use other devices, such as a terminal" "COMPLETED|0:0" "$job"
same "only its own GPUs open" "nvidia1 nvidia3" "$(said "$job" open)"
same "CUDA counts them from 0" 0,1 "$(said "$job" visible)"
same "SLURM_JOB_GPUS keeps the node's numbers" 2,3 "$(said "$job" "the node's numbers")"
same "a step opens the same" "nvidia1 nvidia3" "$(said "$job" "open in a step")"
same "and counts alike" 0,1 "$(said "$job" "visible in a step")"
same "a task that is bound to the job's second GPU sees 1" 1 "$(said "$job" "bound to the second")"

same "the next job opens only its own" "nvidia0 nvidia2" "$(as_alice srun --gres=gpu:a100:2 gpus-that-open)"
opened=$(as_alice srun gpus-that-open)
same "a job with no GPU opens none" "" "$opened"
