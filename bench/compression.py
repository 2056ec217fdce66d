"""Uploaded bytes and test accuracy of the `mnist_cnn` recipe with each compression, as real processes."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from harness import simulation, split

ENCODINGS = ["none", "bf16", "int8", "topk"]


def run(shards: str, encoding: str, seed: int) -> tuple[int, float]:
    """The job's bytes up, and its last round's accuracy."""
    settings = {"data.path": shards, "seed": seed, "strategy.compression": encoding, "local.device": "cpu"}
    settings |= {"network.local_sockets": "false", "evaluate.every": 10}
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder) / "job"
        subprocess.run(simulation("mnist_cnn", job, settings), check=True, stdout=subprocess.DEVNULL)
        lines = [json.loads(line) for line in (job / "metrics.jsonl").read_text().splitlines()]
    return sum(line["bytes_up"] for line in lines), lines[-1]["test"]["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of MNIST's IDX files")
    parser.add_argument("--seeds", type=int, default=1, help="how many, from 1")
    options = parser.parse_args()
    print("| Compression | Uploaded | Fewer by | Test accuracy |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        shards = split(options.data, 4, Path(folder) / "shards")
        plain = 0.0
        for encoding in ENCODINGS:
            runs = [run(shards, encoding, seed) for seed in range(1, options.seeds + 1)]
            sent = statistics.mean(size for size, _ in runs)
            plain = plain or sent
            scores = ", ".join(f"{accuracy:.2%}" for _, accuracy in runs)
            print(f"| `{encoding}` | {sent / 1e6:.1f} MB | {plain / sent:.2f}x | {scores} |", flush=True)


if __name__ == "__main__":
    main()
