#!/usr/bin/env python3
"""Submits a script through Skerry's gRPC API, follows the job, and exits as it did.

It needs grpcio, and the modules made from Skerry's .proto files on PYTHONPATH. See api.md.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import grpc
from skerry.v1 import controller_pb2, controller_pb2_grpc, job_pb2

T = TypeVar("T")

MAX_MESSAGE_BYTES = 16 << 20
# Well within the five minutes for which the controller remembers a request key.
SUBMIT_PATIENCE_SECONDS = 30
# A connection that breaks in the middle of a call can show as any of these.
LOST_CONNECTION = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.UNKNOWN,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.INTERNAL,
}


def find_socket() -> Path:
    """The controller's socket if it runs here, or else this machine's agent's."""
    folder = Path(os.environ.get("SKERRY_RUN_DIR") or "/run/skerry")
    for socket in [folder / "controller.sock", *sorted(folder.glob("agent-*.sock"))]:
        if socket.exists():
            return socket
    sys.exit(f"no daemon of Skerry has a socket in {folder}")


def shown(text: bytes) -> str:
    """What a user chose need not be UTF-8, and must not steer the terminal."""
    decoded = text.decode(errors="backslashreplace")
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in decoded)


def explain(error: grpc.RpcError) -> str:
    for key, value in error.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            refusal = controller_pb2.Refusal.FromString(value)
            return f"refused: {refusal.code}: {refusal.cause}"
    return f"{error.code().name}: {error.details()}"


def retrying(call: Callable[[], T], seconds: float) -> T:
    """Makes the call again while the controller is away, as during its restart."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except grpc.RpcError as error:
            if error.code() not in LOST_CONNECTION or time.monotonic() > deadline:
                raise
            time.sleep(1)


def request_for(options: argparse.Namespace) -> controller_pb2.SubmitRequest:
    spec = job_pb2.JobSpec(
        name=os.fsencode(options.script.name),
        partitions=[options.partition] if options.partition else [],
        time_limit=options.minutes,
        resources=job_pb2.Resources(gpus_per_job=f"gpu:{options.gpus}" if options.gpus else None),
        process=job_pb2.Process(
            work_dir=os.getcwdb(), arguments=[os.fsencode(word) for word in options.arguments]
        ),
    )
    variables = [name + b"=" + value for name, value in os.environb.items()]
    return controller_pb2.SubmitRequest(
        # Every try of this request has the same key, so that they make one job between them.
        request_key=os.urandom(16),
        spec=spec,
        script=options.script.read_bytes(),
        environment=job_pb2.Environment(variables=variables),
    )


def describe(view: controller_pb2.JobView) -> str:
    job = view.job
    words = [f"job {job.id}: {job_pb2.JobState.Name(job.state).removeprefix('JOB_STATE_')}"]
    if job.state == job_pb2.JOB_STATE_RUNNING:
        gpus = sum(grant.gpus.bit_count() for share in job.run.shares for grant in share.gpus)
        words.append(f"on {','.join(share.node for share in job.run.shares)} with {gpus} GPUs")
    if view.reason != "None":
        words.append(f"({view.reason})")
    if view.explanation:
        words.append(shown(view.explanation))
    return " ".join(words)


def watch(controller: controller_pb2_grpc.ControllerStub, job: int) -> job_pb2.Ending:
    """Prints each change. The stream starts with the present, so it can simply be opened again."""
    told, ending = "", job_pb2.Ending()

    def follow() -> None:
        nonlocal told, ending
        for changes in controller.WatchJobs(controller_pb2.WatchJobsRequest(jobs=[str(job)])):
            for view in changes.jobs:
                news, ending = describe(view), view.job.ending
                if news != told:
                    print(news, flush=True)
                    told = news

    retrying(follow, float("inf"))
    return ending


def run(options: argparse.Namespace) -> int:
    request = request_for(options)
    limits = [("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)]
    with grpc.insecure_channel(f"unix:{options.socket or find_socket()}", limits) as channel:
        controller = controller_pb2_grpc.ControllerStub(channel)
        answer = retrying(
            lambda: controller.Submit(request, timeout=SUBMIT_PATIENCE_SECONDS),
            SUBMIT_PATIENCE_SECONDS,
        )
        for line in [*answer.messages, *answer.warnings]:
            print(line, file=sys.stderr)
        print(f"submitted job {answer.job}", flush=True)
        ending = watch(controller, answer.job)
    return 0 if ending.state == job_pb2.JOB_STATE_COMPLETED else int(ending.exit.code) or 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--socket", type=Path, help="default: this machine's daemon's")
    parser.add_argument("--partition")
    parser.add_argument("--gpus", metavar="[TYPE:]COUNT")
    parser.add_argument("--minutes", type=int, help="the time limit")
    parser.add_argument("script", type=Path, help="its #SBATCH lines are not read")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    try:
        sys.exit(run(parser.parse_args()))
    except grpc.RpcError as error:
        sys.exit(explain(error))
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("no longer watching; a job that was submitted goes on")


if __name__ == "__main__":
    main()
