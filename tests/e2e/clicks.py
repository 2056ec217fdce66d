"""Click sessions for the end-to-end tests: making them, writing them as people do, and reading shards."""

import csv
import os
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pytest
from support import run

START = 1396860000


def real_log(name):
    data = os.environ.get("FL_TEST_DATA")
    if not data or not (Path(data) / "sessions" / name).is_dir():
        pytest.skip(f"needs real clicks: set FL_TEST_DATA to a folder that holds sessions/{name}/")
    return Path(data).resolve() / "sessions" / name


def make_sessions(count, items=60, seed=0):
    """Walks in which most clicks go one or two items on, so that there is something to learn."""
    random = np.random.default_rng(seed)
    sessions = []
    for _ in range(count):
        steps = random.choice([1, 2, 17], 1 + random.geometric(0.35), p=[0.6, 0.3, 0.1])
        sessions.append([str(214500000 + item) for item in (random.integers(items) + steps.cumsum()) % items])
    return sessions


def click_rows(sessions):
    """(session, item, seconds) for each click. Sessions start an hour apart."""
    return [
        (str(1000 + number), item, START + 3600 * number + 7.25 * place)
        for number, session in enumerate(sessions)
        for place, item in enumerate(session)
    ]


def iso(seconds, zone=timezone.utc):
    return datetime.fromtimestamp(seconds, zone).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def table_text(rows, header=("SessionId", "ItemId", "Time"), separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in ([header] if header else []) + list(rows))


def lines_text(sessions, separator=" "):
    return "".join(separator.join(session) + "\n" for session in sessions)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_shard(path):
    return list(csv.reader(path.read_text(encoding="utf-8").splitlines()[1:], delimiter=" "))


def sessions_of(path, *options, split="train"):
    """The sessions that Flurry finds in a path, in its order."""
    out = path.parent / f"{path.name}.split"
    run("fl_data", "split", path, "--nodes", 1, "--out", out, *options)
    return read_shard(out / "0" / f"{split}.txt")
