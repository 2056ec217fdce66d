"""Wall time to 98% on MNIST when one of four trainers is five times slower: FedAvg, FedBuff, balanced work.

The trainers are real processes, slowed from outside by SIGSTOP and SIGCONT. Three run for half of each period
and one for a tenth and what waking costs, at most two at once, so that two cores are enough.
"""

import argparse
import json
import re
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from harness import simulation, split

TARGET = 0.98
PERIOD = 0.2
SLOTS = [(0.0, 0.5), (0.5, 1.0), (0.0, 0.5), (0.5, 0.612)]  # when in each period each trainer runs
SLOW = 3
PACES: dict[str, dict[str, object]] = {
    "FedAvg": {},
    "FedBuff": {"strategy.name": "fedbuff"},
    "Balanced work": {"federation.balance_work": "true"},
}


@dataclass(frozen=True)
class Result:
    seconds: float  # from the opening of round 1
    rounds: int
    passes: float  # over a shard, by all trainers together
    slowdown: float  # as the trainers timed it; NaN if the slow one never finished


def find_trainers(launcher: "subprocess.Popen[bytes]") -> list[psutil.Process]:
    found: dict[int, psutil.Process] = {}
    while len(found) < len(SLOTS):
        if launcher.poll() is not None:
            raise RuntimeError(f"{launcher.args!r} exited {launcher.returncode}")
        for child in psutil.Process(launcher.pid).children():
            words = child.cmdline()
            if words and Path(words[0]).name == "fl_trainer":
                found[next(int(word) for word in words if word.isdigit())] = child
        time.sleep(0.001)
    return [found[trainer] for trainer in range(len(SLOTS))]


def throttle(launcher: "subprocess.Popen[bytes]") -> None:
    """Returns when the job has ended."""
    trainers = find_trainers(launcher)
    edges = sorted(
        (at % 1, starts, trainer)
        for trainer, slot in enumerate(SLOTS)
        for starts, at in zip((True, False), slot, strict=True)
    )
    try:
        while launcher.poll() is None:
            began = time.perf_counter()
            for at, starts, trainer in edges:
                time.sleep(max(began + at * PERIOD - time.perf_counter(), 0))
                with suppress(psutil.NoSuchProcess):
                    trainers[trainer].send_signal(signal.SIGCONT if starts else signal.SIGSTOP)
            time.sleep(max(began + PERIOD - time.perf_counter(), 0))
    finally:
        for process in trainers:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def turn_seconds(job: Path, trainer: int) -> float:
    log = (job / f"logs/trainer{trainer}/err.log").read_text()
    seconds = [float(found) for found in re.findall(r"trained in ([\d.]+) s", log)]
    return statistics.median(seconds) if seconds else float("nan")


def run(shards: str, settings: dict[str, object]) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder) / "job"
        stop = {"rounds": 30, "stop.metric": "accuracy", "stop.target": TARGET, "local.device": "cpu"}
        command = simulation("lenet", job, {"data.path": shards} | stop | settings)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as launcher:
            throttle(launcher)
        if launcher.returncode != 0:
            raise RuntimeError(f"{command} exited {launcher.returncode}")
        lines = [json.loads(line) for line in (job / "metrics.jsonl").read_text().splitlines()]
        if lines[-1]["test"]["accuracy"] < TARGET:
            raise RuntimeError(f"{command} did not reach {TARGET}")
        return Result(
            sum(line["seconds"] for line in lines),
            len(lines),
            sum(sum(line.get("work", [len(line["trainers"])])) for line in lines),
            turn_seconds(job, SLOW) / turn_seconds(job, 0),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of MNIST's IDX files")
    parser.add_argument("--turns", type=int, default=3, help="seeds, from 1; medians are shown")
    options = parser.parse_args()
    results: dict[str, list[Result]] = {name: [] for name in PACES}
    with tempfile.TemporaryDirectory() as folder:
        shards = split(options.data, len(SLOTS), Path(folder) / "shards")
        for seed in range(1, options.turns + 1):
            for name, settings in PACES.items():
                results[name].append(run(shards, settings | {"seed": seed}))
    plain = statistics.median(one.seconds for one in results["FedAvg"])
    print(f"| Pace | Rounds | Passes over a shard | Seconds to {TARGET:.0%} | Median | Of FedAvg's |")
    print("|---|---|---|---|---|---|")
    for name, runs in results.items():
        median = statistics.median(one.seconds for one in runs)
        rounds = ", ".join(str(one.rounds) for one in runs)
        passes = ", ".join(f"{one.passes:.1f}" for one in runs)
        seconds = ", ".join(f"{one.seconds:.1f}" for one in runs)
        print(f"| {name} | {rounds} | {passes} | {seconds} | {median:.1f} | {median / plain:.2f} |")
    slowdown = statistics.median(one.slowdown for one in results["FedAvg"])
    print(f"\nUnder FedAvg, trainer {SLOW} took {slowdown:.1f} times as long to train as trainer 0.")


if __name__ == "__main__":
    main()
