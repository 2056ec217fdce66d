"""Peak resident memory of each role, while the mnist_cnn recipe trains; or with a 2.5 GB model."""

import argparse
import json
import tempfile
import time
from pathlib import Path

from harness import FASHION_MNIST, peak_memory, simulation, split

# 784 x 25,000 + 25,000 x 25,000 + 25,000 x 10 weights. It is moved and summed, but not trained.
LARGE = {"model.options.hidden": 25_000, "rounds": 1, "local.steps": 0, "evaluate.every": 0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FASHION_MNIST, help="an IDX folder")
    parser.add_argument("--large", action="store_true", help="needs 20 GB of memory and 12 GB of disk")
    options = parser.parse_args()
    jobs = [("mnist_mlp", 1, LARGE)] if options.large else [("mnist_cnn", n, {"rounds": 3}) for n in (4, 64)]
    print("| Model | Trainers | Scheduler | Server | Trainer | Last round | Whole job |")
    print("|---|---|---|---|---|---|---|")
    for recipe, trainers, settings in jobs:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            shards = split(options.data, trainers, folder / "shards")
            command = simulation(
                recipe, folder / "job", {"data.path": shards, "federation.trainers": trainers, **settings}
            )
            started = time.perf_counter()
            peaks = peak_memory(command)
            seconds = time.perf_counter() - started
            last = json.loads((folder / "job/metrics.jsonl").read_text().splitlines()[-1])
            size = (folder / "job/model.safetensors").stat().st_size
        memory = " | ".join(f"{peaks[role]:,.0f} MiB" for role in ("fl_scheduler", "fl_server", "fl_trainer"))
        times = f"{last['seconds']:.1f} s | {seconds:.0f} s"
        print(f"| {recipe}, {size / 1e6:,.1f} MB | {trainers} | {memory} | {times} |")


if __name__ == "__main__":
    main()
