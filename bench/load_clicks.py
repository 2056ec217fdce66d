"""Time and peak memory of loading a click log, and one ten times its size, in each form that logs come in."""

import argparse
import gzip
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ITEMS = 37_483
FORMS = ["RecSys 2015", "RecSys 2015, gzipped", "table in random order", "a session a line"]


def write_log(path: Path, form: str, clicks: int) -> None:
    """Sessions of about four clicks, on items whose popularity falls off as a shop's does."""
    random = np.random.default_rng(clicks)
    sessions = (random.random(clicks) < 0.25).cumsum().tolist()
    items = (214_500_000 + ITEMS * random.random(clicks) ** 3).astype(int).tolist()
    times = 1_396_860_000_000 + random.integers(1, 2000, clicks).cumsum()
    if form.startswith("RecSys"):
        dates = np.datetime_as_string(times.astype("datetime64[ms]")).tolist()
        lines = [
            f"{session},{date}Z,{item},0\n"
            for session, date, item in zip(sessions, dates, items, strict=True)
        ]
    elif form.startswith("table"):
        seconds = (times / 1000).tolist()
        lines = ["SessionId\tItemId\tTime\n"]
        lines += [f"{sessions[i]}\t{items[i]}\t{seconds[i]}\n" for i in random.permutation(clicks).tolist()]
    else:
        ends = np.diff(sessions, append=-1).tolist()
        lines = [str(item) + ("\n" if end else " ") for item, end in zip(items, ends, strict=True)]
    content = "".join(lines).encode()
    path.write_bytes(gzip.compress(content, 1) if form.endswith("gzipped") else content)


def load(program: Path, log: Path) -> tuple[float, int]:
    """Processor seconds and peak bytes of one fl_data inspect."""
    # A child's peak starts from its parent's size, so GNU time stands between this process and the program.
    command = ["time", "--format=%M", str(program), "inspect", str(log)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        report = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(report)
    return usage.ru_utime + usage.ru_stime, int(report) * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--clicks", type=int, default=500_000, help="in the smaller log")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    sizes = [arguments.clicks, 10 * arguments.clicks]
    print(f"| Form | Seconds, {sizes[0]:,} clicks | {sizes[1]:,} | Ratio | MiB | MiB | Bytes a click |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        logs = [Path(work) / f"{size}.log" for size in sizes]
        for form in FORMS:
            for log, size in zip(logs, sizes, strict=True):
                write_log(log, form, size)
            turns = [
                [load(arguments.build / "bin/fl_data", log) for log in logs] for _ in range(arguments.repeats)
            ]
            small, large = (statistics.median(turn[i][0] for turn in turns) for i in range(2))
            least, most = (max(turn[i][1] for turn in turns) for i in range(2))
            print(
                f"| {form} | {small:.2f} | {large:.2f} | {large / small:.1f} | {least >> 20} | {most >> 20} "
                f"| {(most - least) / (sizes[1] - sizes[0]):.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
