"""Test accuracy of the mnist_private recipe with one trainer and with four. No two runs are alike."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD, simulation, split

GOALS = {1: 0.965, 4: 0.94}


def measure(data: Path, shards: str, trainers: int, job_dir: Path) -> tuple[float, float]:
    """The final model's accuracy, and the most that a trainer spent."""
    command = simulation("mnist_private", job_dir, {"data.path": shards, "federation.trainers": trainers})
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    command = [str(BUILD / "bin/fl_model"), "eval", str(job_dir / "model.safetensors"), "--data", str(data)]
    scores = json.loads(subprocess.check_output([*command, "--json"], stderr=subprocess.DEVNULL))
    return scores["accuracy"], json.loads((job_dir / "summary.json").read_text())["epsilon"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mnist = Path(os.environ.get("FL_TEST_DATA", "data")) / "mnist"
    parser.add_argument("--data", type=Path, default=mnist, help="IDX folder (default: $FL_TEST_DATA/mnist)")
    parser.add_argument("--runs", type=int, default=3, help="for each row")
    parser.add_argument(
        "--trainers", type=int, nargs="+", choices=GOALS, default=list(GOALS), help="the rows"
    )
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder; give --data or set FL_TEST_DATA")
    print("| Trainers | Epsilon at each | Test accuracy of each run | Goal |\n|---|---|---|---|")
    for trainers in options.trainers:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            shards = split(options.data, trainers, folder / "shards")
            runs = [measure(options.data, shards, trainers, folder / str(run)) for run in range(options.runs)]
        accuracies = ", ".join(f"{accuracy:.2%}" for accuracy, _ in runs)
        print(
            f"| {trainers} | {max(spent for _, spent in runs):.3f} | {accuracies} | {GOALS[trainers]:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
