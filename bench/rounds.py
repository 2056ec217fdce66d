"""A round with no training, and launch to first round: Flurry and Flower take turns, on loopback."""

import argparse
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import FASHION_MNIST, simulation, split

FLOWER_ENVIRONMENT = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_LOG_LEVEL": "ERROR",
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 31),
    "no_grpc_proxy": "127.0.0.1",
}
FLOWER_PEER = [sys.executable, str(Path(__file__).with_name("flower_peer.py"))]
WARM_UP = 2


@dataclass(frozen=True)
class Timing:
    launch: float
    round: float


def watch(process: "subprocess.Popen[str]", launched: float, rounds: int) -> Timing:
    """Both systems are timed alike: by when their lines for finished rounds arrive."""
    assert process.stderr
    ends = [time.perf_counter() for line in process.stderr if re.search(r"round \d+/", line)]
    if process.wait() != 0 or len(ends) != rounds:
        raise RuntimeError(f"{process.args!r} exited {process.returncode} after {len(ends)} rounds")
    return Timing(ends[0] - launched, (ends[-1] - ends[WARM_UP - 1]) / (rounds - WARM_UP))


def time_flurry(shards: str, trainers: int, rounds: int, local_sockets: bool, masked: bool = False) -> Timing:
    settings = {
        "data.path": shards,
        "rounds": rounds,
        "federation.trainers": trainers,
        "local.steps": 0,
        "evaluate.every": 0,
        "network.local_sockets": local_sockets,
        "privacy.secure_aggregation": masked,
    }
    with tempfile.TemporaryDirectory() as folder:
        command = simulation("mnist_cnn", Path(folder) / "job", settings)
        launched = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            return watch(process, launched, rounds)


@contextmanager
def flower(
    clients: int, rounds: int, client: Callable[[int, str], list[str]], *start: str
) -> Iterator[list["subprocess.Popen[str]"]]:
    """Runs the server, which comes first, and `client(id, address)` for each client."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = os.environ | FLOWER_ENVIRONMENT
    serving = [*FLOWER_PEER, "server", address, str(clients), str(rounds), *start]
    processes = [subprocess.Popen(serving, env=environment, stderr=subprocess.PIPE, text=True)]
    try:
        for number in range(clients):
            command = client(number, address)
            processes.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL, text=True))
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def time_flower(clients: int, rounds: int) -> Timing:
    launched = time.perf_counter()
    with flower(clients, rounds, lambda _, address: [*FLOWER_PEER, "client", address]) as processes:
        return watch(processes[0], launched, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FASHION_MNIST, help="an IDX folder, which trainers load")
    parser.add_argument("--trainers", type=int, nargs="+", default=[4, 16])
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--turns", type=int, default=3, help="runs of each system; medians are shown")
    options = parser.parse_args()
    print("| Trainers | Measure | Flower | Flurry | Ratio | Flurry, encrypted TCP | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for trainers in options.trainers:
        with tempfile.TemporaryDirectory() as folder:
            shards = split(options.data, trainers, Path(folder) / "shards")
            turns = [
                (
                    time_flower(trainers, options.rounds),
                    time_flurry(shards, trainers, options.rounds, local_sockets=True),
                    time_flurry(shards, trainers, options.rounds, local_sockets=False),
                )
                for _ in range(options.turns)
            ]
        for field, title in (("round", "A round"), ("launch", "Launch to the end of round 1")):
            theirs, local, tcp = (
                statistics.median(getattr(one, field) for one in runs) for runs in zip(*turns, strict=True)
            )
            cells = (
                f"{theirs:.3f} s | {local:.3f} s | {theirs / local:.1f}x | {tcp:.3f} s | {theirs / tcp:.1f}x"
            )
            print(f"| {trainers} | {title} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
