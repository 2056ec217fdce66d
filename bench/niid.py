"""FedAvg, FedProx and SCAFFOLD on Fashion-MNIST split by Dirichlet(0.5), as in Flower's niid_bench baseline.

Every setting is that baseline's. Its figure is the test accuracy of the best round, so that is printed beside
the last round's. The exit status is 1 if a strategy is more than a point below its published figure."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from harness import BUILD, FASHION_MNIST

PUBLISHED = {"fedavg": 88.09, "fedprox": 88.15, "scaffold": 88.44}
LAYERS = [
    {"conv": 6, "kernel": 5, "activation": "relu"},
    {"max_pool": 2},
    {"conv": 16, "kernel": 5, "activation": "relu"},
    {"max_pool": 2},
    {"linear": 120, "activation": "relu"},
    {"linear": 84, "activation": "relu"},
    "linear",
]


def accuracies(strategy: str, options: argparse.Namespace, folder: Path) -> list[float]:
    """Runs the job, or what is left of it, and returns each round's test accuracy in percent."""
    recipe = {
        "seed": options.seed,
        "rounds": options.rounds,
        "model": {"layers": LAYERS},
        "data": {"path": str(options.data), "partition": "dirichlet", "alpha": 0.5},
        "federation": {"trainers": 10},
        "local": {"epochs": 10, "batch_size": 64, "lr": 0.01, "momentum": 0.9, "weight_decay": 1e-5},
        "strategy": {"name": strategy} | ({"mu": 0.01} if strategy == "fedprox" else {}),
    }
    path, job = folder / f"{strategy}.yaml", folder / strategy
    path.write_text(yaml.safe_dump(recipe, sort_keys=False))
    workers = ["--workers", str(options.workers)] if options.workers else []
    subprocess.run([BUILD / "bin/fl_sim", path, "--job-dir", job, *workers], check=True, stdout=sys.stderr)
    lines = (job / "metrics.jsonl").read_text().splitlines()
    return [100 * json.loads(line)["test"]["accuracy"] for line in lines]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strategies", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    parser.add_argument("--data", type=Path, default=FASHION_MNIST)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--workers", type=int, help="fl_sim's; the figures do not depend on it")
    parser.add_argument("--keep", type=Path, help="a folder for the jobs, so that a stopped run can go on")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        results = {strategy: accuracies(strategy, options, folder) for strategy in options.strategies}
    print("| Strategy | Published | Best round | Last round |\n|---|---|---|---|")
    for strategy, curve in results.items():
        best = f"{max(curve):.2f}% (round {curve.index(max(curve)) + 1})"
        print(f"| `{strategy}` | {PUBLISHED[strategy]:.2f}% | {best} | {curve[-1]:.2f}% |")
    return int(any(max(curve) < PUBLISHED[strategy] - 1 for strategy, curve in results.items()))


if __name__ == "__main__":
    sys.exit(main())
