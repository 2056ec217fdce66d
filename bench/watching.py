"""What readers of the page cost a round with no training. The kinds of reader take turns, on loopback."""

import argparse
import http.client
import json
import multiprocessing
import os
import re
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from harness import FASHION_MNIST, simulation, split

READERS = ["Page off", "No reader", "100 stalled", "100 open pages", "A flood"]
WARM_UP = 2
JOBS: dict[str, tuple[str, str, dict[str, object]]] = {
    "processes": ("4 processes, `mnist_cnn`", "mnist_cnn", {"rounds": 30}),
    "many": (
        "1,000 virtual trainers, `mnist_softmax`",
        "mnist_softmax",
        {"rounds": 20, "federation.trainers": 1000},
    ),
    "long": (
        "10 of those a round, 10,000 rounds",
        "mnist_softmax",
        {"rounds": 10000, "federation.trainers": 1000, "federation.per_round": 10},
    ),
}


def read(kind: str, port: int) -> None:
    """Runs until it is killed, at the lowest priority, since real readers have their own processors."""
    os.nice(19)
    if kind == "100 stalled":
        links = [socket.create_connection(("127.0.0.1", port)) for _ in range(100)]
        for link in links:
            link.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n" * 200)
        time.sleep(600)
    connection = http.client.HTTPConnection("127.0.0.1", port)
    with suppress(OSError, http.client.HTTPException):
        while True:
            connection.request("GET", "/data.json")
            connection.getresponse().read()
            time.sleep(0.01 if kind == "100 open pages" else 0)


def time_round(recipe: str, settings: dict[str, object], virtual: bool, kind: str) -> float:
    settings = settings | {"local.steps": 0, "evaluate.every": 0}
    if kind == "Page off":
        settings["network.dashboard"] = "off"
    with tempfile.TemporaryDirectory() as folder:
        command = simulation(recipe, Path(folder), settings)
        if virtual:
            command.remove("--processes")
        readers = []
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as job:
            assert job.stderr
            for line in job.stderr:
                if kind != "No reader" and (found := re.search(r"dashboard at http://[\d.]+:(\d+)", line)):
                    readers.append(multiprocessing.Process(target=read, args=(kind, int(found[1]))))
                    readers[-1].start()
        for reader in readers:
            reader.kill()
            reader.join()
        if job.returncode != 0:
            raise RuntimeError(f"{command} exited {job.returncode}")
        lines = (Path(folder) / "metrics.jsonl").read_text().splitlines()
        return statistics.mean(float(json.loads(line)["seconds"]) for line in lines[WARM_UP:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FASHION_MNIST, help="an IDX folder, which trainers load")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--turns", type=int, default=3, help="runs with each kind; medians are shown")
    options = parser.parse_args()
    print("| Job | " + " | ".join(READERS) + " |\n|---" + "|---" * len(READERS) + "|")
    with tempfile.TemporaryDirectory() as folder:
        shards = split(options.data, 4, Path(folder) / "shards")
        for name in options.jobs:
            title, recipe, settings = JOBS[name]
            virtual = name != "processes"
            settings = settings | {"data.path": options.data if virtual else shards}
            turns = [
                [time_round(recipe, settings, virtual, kind) for kind in READERS]
                for _ in range(options.turns)
            ]
            cells = [f"{1000 * statistics.median(runs):.3g} ms" for runs in zip(*turns, strict=True)]
            print(f"| {title} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
