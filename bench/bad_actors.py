"""Test accuracy of each rule when 2 of 10 trainers send scaled, sign-flipped updates; or the rules' costs."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BUILD, peak_memory, simulation, split

HERE = Path(__file__).resolve().parent
TRAINERS, BAD = 10, 2
RULES: dict[str, dict[str, object]] = {
    "fedavg": {},
    "median": {},
    "trimmed_mean": {"strategy.trim": BAD / TRAINERS},
    "krum": {"strategy.byzantine": BAD},
}
PACKAGE = {"PYTHONPATH": str(HERE.parent / "python/src"), "FLURRY_LIBRARY": str(BUILD / "lib/libflurry.so")}


def read_metrics(job_dir: Path) -> list[dict[str, float]]:
    return [json.loads(line) for line in (job_dir / "metrics.jsonl").read_text().splitlines()]


def accuracy(data: Path, job_dir: Path, settings: dict[str, object], sites: list[str]) -> str:
    """Runs the job, and scores its model on the whole test set. `sites` is the trainers' command, if any."""

    def run(changes: dict[str, object]) -> "subprocess.CompletedProcess[str]":
        command = simulation("lenet", job_dir, settings | changes) + (["--", *sites] if sites else [])
        return subprocess.run(command, env=os.environ | PACKAGE, capture_output=True, text=True)

    result, remark = run({}), ""
    if result.returncode != 0 and "diverged" in result.stderr:
        last = len(read_metrics(job_dir))
        result, remark = run({"rounds": last}), f" after round {last}, and then it diverges"
    if result.returncode != 0:
        raise RuntimeError(result.stderr)
    command = [str(BUILD / "bin/fl_model"), "eval", str(job_dir / "model.safetensors"), "--data", str(data)]
    scores = json.loads(subprocess.check_output([*command, "--json"], stderr=subprocess.DEVNULL))
    return f"{scores['accuracy']:.2%}{remark}"


def compare_accuracy(options: argparse.Namespace, folder: Path) -> None:
    shards = split(options.data, TRAINERS, folder / "shards")
    sites = [sys.executable, str(HERE / "bad_actors_site.py"), shards, str(BAD), str(options.scale)]
    common = {"data.path": shards, "federation.trainers": TRAINERS, "federation.servers": 2}
    common |= {"rounds": options.rounds, "evaluate.every": 0, "local.device": "cpu"}
    print(f"| Rule | No attack | {BAD} of {TRAINERS} attack |\n|---|---|---|")
    for rule in options.rules:
        settings = common | {"strategy.name": rule} | RULES[rule]
        clean = accuracy(options.data, folder / f"{rule}-clean", settings, [])
        attacked = accuracy(options.data, folder / f"{rule}-attacked", settings, sites)
        print(f"| `{rule}` | {clean} | {attacked} |", flush=True)


def compare_costs(options: argparse.Namespace, folder: Path) -> None:
    """The trainers take no steps, so a round is its transfers and its aggregation."""
    print("| Rule | Trainers | Server's peak memory | Round |\n|---|---|---|---|")
    for trainers in (10, 40):
        shards = split(options.data, trainers, folder / f"shards{trainers}")
        common = {"data.path": shards, "federation.trainers": trainers, "local.device": "cpu"}
        common |= {"rounds": 4, "local.steps": 0, "evaluate.every": 0}
        for rule in options.rules:
            job_dir = folder / f"{rule}{trainers}"
            peaks = peak_memory(simulation("mnist_cnn", job_dir, common | {"strategy.name": rule}))
            seconds = statistics.median(line["seconds"] for line in read_metrics(job_dir)[1:])
            print(f"| `{rule}` | {trainers} | {peaks['fl_server']:.0f} MiB | {seconds:.2f} s |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mnist = Path(os.environ.get("FL_TEST_DATA", "data")) / "mnist"
    parser.add_argument("--data", type=Path, default=mnist, help="IDX folder (default: $FL_TEST_DATA/mnist)")
    parser.add_argument("--rules", nargs="+", choices=RULES, default=list(RULES), help="the rows")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--scale", type=float, default=-10, help="what a bad trainer multiplies its update by"
    )
    parser.add_argument("--costs", action="store_true", help="memory and time with mnist_cnn, not accuracy")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder; give --data or set FL_TEST_DATA")
    with tempfile.TemporaryDirectory() as name:
        (compare_costs if options.costs else compare_accuracy)(options, Path(name))


if __name__ == "__main__":
    main()
