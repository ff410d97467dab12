#!/usr/bin/env bash
# shellcheck disable=SC2016 # Jobs expand their own variables.
# The gRPC API as docs/api.md tells it: Python's grpcio, the public .proto files, and the example client.
# shellcheck source=tests/suites/lib/checks.sh
. tests/suites/lib/checks.sh
need python3-venv
# shellcheck source=tests/suites/lib/loopback.sh
. tests/suites/lib/loopback.sh

# From PyPI, since Debian 12's grpcio is too old to send the socket's path as :authority.
venv=/var/cache/skerry-tests/grpcio
if ! "$venv/bin/python" -c 'import grpc_tools' 2>/dev/null; then
    /usr/bin/python3 -m venv $venv
    $venv/bin/pip install --quiet --disable-pip-version-check 'grpcio-tools==1.*'
fi
export PYTHONPATH=$scratch/python PATH=$venv/bin:$PATH
mkdir "$PYTHONPATH"
python -m grpc_tools.protoc -I proto --python_out="$PYTHONPATH" --pyi_out="$PYTHONPATH" \
    --grpc_python_out="$PYTHONPATH" proto/skerry/v1/*.proto
install deploy/examples/submit-and-watch.py "$scratch/bin"
# The manual's own Python.
sed -n '/^```python/,/^```/{/^```/!p}' docs/api.md | sed "s#/run/skerry#$SKERRY_RUN_DIR#" >"$scratch/manual.py"

start_cluster n1 <<END
NodeName=n1 NodeAddr=127.0.0.1 Port=0 CPUs=4 RealMemory=4096 Gres=gpu:a100:4
PartitionName=gpu Nodes=ALL Default=YES
END

printf '#!/bin/sh\necho "$(id -un) $1 $CUDA_VISIBLE_DEVICES"\nexit ${2:-0}\n' >job.sh
said=$(submit-and-watch.py --gpus a100:2 --minutes 5 job.sh 'two words')
same "the example follows a job to its end" "job 1: COMPLETED" "${said##*$'\n'}"
same "the job had its arguments and GPUs" "root two words 0,1" "$(<slurm-1.out)"

status=0
said=$(setpriv --reuid=nobody --regid=nogroup --clear-groups \
    submit-and-watch.py --socket "$SKERRY_RUN_DIR/agent-n1.sock" job.sh relayed 3) || status=$?
same "through an agent it ends as the job did" "3 job 2: FAILED (NonZeroExitCode)" "$status ${said##*$'\n'}"
same "and the kernel says whose job it is" "nobody relayed " "$(<slurm-2.out)"

refused "a refusal has its code and cause" "refused: Invalid partition name specified: there is no partition" \
    submit-and-watch.py --partition nowhere job.sh
refused "a missing script is named" "missing.sh" submit-and-watch.py missing.sh

printf '#!/bin/sh\nuntil [ -e go ]; do sleep 0.1; done\n' >waits.sh
scontrol update PartitionName=gpu State=DOWN
start watcher submit-and-watch.py --gpus 1 waits.sh
eventually "it tells why the job waits" grep -F "job 3: PENDING (PartitionDown)" "$scratch/watcher.log"
scontrol update PartitionName=gpu State=UP
eventually "and where it runs" grep -Fx "job 3: RUNNING on n1 with 1 GPUs" "$scratch/watcher.log"
stop controller
touch go
start controller skerry controller
eventually "it goes on watching through a restart" grep -Fx "job 3: COMPLETED" "$scratch/watcher.log"
wait "${daemons[watcher]}"
unset 'daemons[watcher]'

# The job below writes to its home, so it gets a user whom only the daemons know.
stop controller
stop n1
install -d -o 64123 "$scratch/home"
cat /etc/passwd - >"$scratch/passwd" <<<"integrator:x:64123:64123::$scratch/home:/bin/sh"
with_user=(unshare --mount sh -c 'mount --bind "$0" /etc/passwd && exec "$@"' "$scratch/passwd")
start controller "${with_user[@]}" skerry controller
start n1 "${with_user[@]}" skerry agent --node n1
eventually "the node is back" prints n1 idle_nodes
said=$(setpriv --reuid=64123 --regid=64123 --clear-groups python "$scratch/manual.py")
same "the manual's request, with only a key and a script, makes a job that succeeds" "4 True" "$said"
same "it runs at home, with a login environment" "hello from integrator" "$(<"$scratch/home/slurm-4.out")"
same "and its output is not for others to write" 644 "$(stat -c %a "$scratch/home/slurm-4.out")"
has_passed=1
