"""A job whose trainers are threads of the test, so that PyTorch is loaded only once."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FL_BUILD") or ROOT / "build").resolve()
os.environ["FLURRY_LIBRARY"] = str(BUILD / "lib/libflurry.so")
sys.path.insert(0, str(ROOT / "python/src"))

import flurry  # noqa: E402

SAMPLES = [10, 30]


def generate(folder, scheduler="127.0.0.1:1", **model):
    """Writes the folders of a job of two rounds, which starts from folder/start.safetensors."""
    recipe = {
        "rounds": 2,
        "job_dir": str(folder / "job"),
        "model": {"name": "external", "weights": "start.safetensors", **model},
        "federation": {"trainers": len(SAMPLES), "give_up_after": 20},
        "network": {"scheduler": scheduler, "server_port": 0, "trainer_port": 0, "dashboard": "127.0.0.1:0"},
    }
    (folder / "own.yaml").write_text(json.dumps(recipe))
    subprocess.run([BUILD / "bin/fl_jobgen", "own.yaml"], cwd=folder, check=True, capture_output=True)
    return folder / "fl_job_config"


def federate(folder, trainer, **model):
    """Calls `trainer(id, rounds)` for each, with a `rounds` that knows its job. Returns their results, and
    the job's metrics."""
    with socket.socket() as holder, ThreadPoolExecutor() as pool:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        config = generate(folder, f"127.0.0.1:{holder.getsockname()[1]}", **model)
        roles = [subprocess.Popen(BUILD / "bin" / name, cwd=folder) for name in ("fl_scheduler", "fl_server")]
        try:
            running = [
                pool.submit(trainer, i, partial(flurry.rounds, trainer_id=i, samples=samples, config=config))
                for i, samples in enumerate(SAMPLES)
            ]
            results = [one.result() for one in running]
            assert [role.wait(30) for role in roles] == [0, 0]
        finally:
            for role in roles:
                role.kill()
                role.wait()
    return results, list(map(json.loads, (folder / "job/metrics.jsonl").read_text().splitlines()))
