"""Trains two of IDLE's example models on MNIST with four trainers, and prints each one's final accuracy."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BUILD

# What each run sets beside the file's own settings.
MODELS: dict[str, list[str]] = {
    "MNIST_LeNet": [],
    "MNIST_RNN": [
        "rounds=20",
        "local.steps=100",
        "local.batch_size=64",
        "local.optimizer=adam",
        "local.lr=0.005",
        "local.clip=1",
        "local.schedule=cosine",
        "evaluate.every=5",
    ],
}


def train(file: Path, settings: list[str], job_dir: Path) -> float:
    command = [str(BUILD / "bin/fl_sim"), str(file), f"--job-dir={job_dir}", "--device=cpu"]
    subprocess.run([*command, *(f"--set={one}" for one in settings)], check=True, stdout=subprocess.DEVNULL)
    return float(json.loads((job_dir / "metrics.jsonl").read_text().splitlines()[-1])["test"]["accuracy"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path, help="the folder of IDLE's .dlmdl files")
    parser.add_argument("mnist", type=Path)
    parser.add_argument("--model", choices=MODELS, action="append")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument(
        "--validate", action="store_true", help="score on a tenth of the training images instead"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = [f"data.path={given.mnist}"]
        if given.validate:
            folder = Path(scratch, "train")
            folder.mkdir()
            for path in given.mnist.glob("train-*"):
                (folder / path.name).symlink_to(path.resolve())
            data = [f"data.path={folder}", "data.test=0.1"]
        for name in given.model or MODELS:
            start = time.monotonic()
            settings = ["federation.trainers=4", *data, *MODELS[name], *given.set]
            accuracy = train(given.examples / f"{name}.dlmdl", settings, Path(scratch, name))
            print(f"{name}: {accuracy:.2%} in {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
