"""A round of secure aggregation with no training: Flurry and Flower's SecAgg+ take turns, on one host."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import FASHION_MNIST, split
from rounds import FLOWER_ENVIRONMENT, Timing, time_flurry, watch


def time_flower(clients: int, rounds: int) -> Timing:
    command = [sys.executable, str(Path(__file__).with_name("flower_secagg.py")), str(clients), str(rounds)]
    launched = time.perf_counter()
    with subprocess.Popen(
        command, env=os.environ | FLOWER_ENVIRONMENT, stderr=subprocess.PIPE, text=True
    ) as process:
        return watch(process, launched, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FASHION_MNIST, help="an IDX folder, which trainers load")
    parser.add_argument("--trainers", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--turns", type=int, default=3, help="runs of each system; medians are shown")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        shards = split(options.data, options.trainers, Path(folder) / "shards")
        turns = [
            (
                time_flower(options.trainers, options.rounds),
                time_flurry(shards, options.trainers, options.rounds, local_sockets=True, masked=True),
                time_flurry(shards, options.trainers, options.rounds, local_sockets=False, masked=True),
            )
            for _ in range(options.turns)
        ]
    theirs = statistics.median(turn[0].round for turn in turns)
    print("| System | A round | Its range | Ratio |\n|---|---|---|---|")
    for name, runs in zip(
        ("Flower", "Flurry", "Flurry, encrypted TCP"), zip(*turns, strict=True), strict=True
    ):
        seconds = [run.round for run in runs]
        median = statistics.median(seconds)
        spread = f"{min(seconds):.2f} to {max(seconds):.2f} s"
        print(f"| {name} | {median:.2f} s | {spread} | {theirs / median:.1f}x |")


if __name__ == "__main__":
    main()
