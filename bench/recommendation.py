"""Recall@20 and MRR@20 of the gru4rec recipe: four trainers, one alone, and all the data in one place.

A run's length is chosen on training sessions that are held out, and only then is the test set scored, once.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

CUTOFF = 20
HELD_OUT = 0.1


@dataclass(frozen=True)
class Case:
    log: str
    title: str
    path: str  # within the log's working folder
    trainers: int
    rounds: int | None = None  # None: the recipe's
    tuned: bool = False  # `rounds` is only the most that is tried


CASES = [
    Case("rsc15-100k", "4 trainers", "4/{id}", 4),
    Case("rsc15-100k", "one trainer's quarter alone", "4/0", 1, rounds=16, tuned=True),
    Case("rsc15-100k", "all the data in one place", "1/0", 1, rounds=10, tuned=True),
    Case("yoochoose1_64", "4 trainers", "4/{id}", 4, rounds=6),
]


@dataclass(frozen=True)
class Bench:
    programs: Path
    data: Path
    work: Path
    assignments: list[str]

    def run(self, program: str, *arguments: object) -> Any:
        command = [str(self.programs / program), *map(str, arguments), "--json"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            sys.exit(result.stderr)
        return json.loads(result.stdout)

    def split(self, log: str) -> None:
        """Writes shards for one trainer and for four, and removes their test sessions."""
        for nodes in (1, 4):
            out = self.work / log / str(nodes)
            self.run("fl_data", "split", self.data / log, "--nodes", nodes, "--out", out)
            for number, test in enumerate(sorted(out.glob("*/test.txt"))):
                test.rename(self.work / log / f"test-{nodes}-{number}.txt")

    def train(self, case: Case, rounds: int | None, validate: bool) -> Any:
        folder = self.work / case.log
        assignments = [
            f"data.path={folder / case.path}",
            f"data.vocabulary={folder / '1/schema.yaml'}",
            f"federation.trainers={case.trainers}",
            *([f"rounds={rounds}"] if rounds else []),
            *([f"data.test={HELD_OUT}"] if validate else []),
            *self.assignments,
        ]
        options = [word for assignment in assignments for word in ("--set", assignment)]
        return self.run("fl_sim", "gru4rec", "--job-dir", tempfile.mkdtemp(dir=folder), *options)

    def measure(self, case: Case) -> str:
        rounds = self.train(case, case.rounds, validate=True)["best"]["round"] if case.tuned else case.rounds
        start = time.monotonic()
        job = self.train(case, rounds, validate=False)
        seconds = time.monotonic() - start
        scores = self.run("fl_model", "eval", job["model"], "--data", self.data / case.log)
        return row(case.log, case.title, job["rounds"], scores, f"{seconds:.0f}")

    def validate(self, case: Case) -> str:
        job = self.train(case, case.rounds, validate=True)
        result = job["best" if case.tuned else "last"]
        return row(
            case.log, f"{case.title}, held out", result["round"], result["test"], f"{job['seconds']:.0f}"
        )

    def count_transitions(self, log: str) -> str:
        """The baseline: rank the items by how often they follow the last click, and then by popularity."""
        training = read_steps(self.work / log / "1/0/train.txt")
        popularity = Counter(target for _, target in training)
        popular = [item for item, _ in popularity.most_common(CUTOFF)]
        following: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for click, target in training:
            following[click][target] += 1

        @cache
        def recommend(click: str) -> list[str]:
            counts = following[click]
            items = sorted({*counts, *popular}, key=lambda item: (-counts[item], -popularity[item], item))
            return items[:CUTOFF]

        steps = read_steps(self.work / log / "test-1-0.txt")
        hits = [recommend(click).index(target) + 1 for click, target in steps if target in recommend(click)]
        scores = {
            "recall_at_20": len(hits) / len(steps),
            "mrr_at_20": sum(1 / rank for rank in hits) / len(steps),
        }
        return row(log, "counts of item transitions", "", scores, "")


def read_steps(shard: Path) -> list[tuple[str, str]]:
    return [step for line in shard.read_text().splitlines()[1:] for step in pairwise(line.split())]


def row(log: str, title: str, rounds: object, scores: dict[str, float], seconds: str) -> str:
    recall, mrr = scores["recall_at_20"], scores["mrr_at_20"]
    return f"| {log} | {title} | {rounds} | {recall:.4f} | {mrr:.4f} | {seconds} |"


def main() -> None:
    logs = list(dict.fromkeys(case.log for case in CASES))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder that holds {' and '.join(logs)}")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--log", choices=logs, help="only this one")
    parser.add_argument(
        "--validate", action="store_true", help="score the held-out sessions, and no test set"
    )
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change the recipe")
    arguments = parser.parse_args()
    print("| Log | Training | Rounds | Recall@20 | MRR@20 | Seconds |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(arguments.build / "bin", arguments.data, Path(work), arguments.set)
        for log in [arguments.log] if arguments.log else logs:
            bench.split(log)
            for case in (case for case in CASES if case.log == log):
                print(bench.validate(case) if arguments.validate else bench.measure(case), flush=True)
            if not arguments.validate:
                print(bench.count_transitions(log), flush=True)


if __name__ == "__main__":
    main()
