"""Jobs whose trainers are the user's own programs, which use the package in the checkout."""

import os
import subprocess
import sys
import textwrap

import pytest
from safetensors.numpy import save_file
from support import BUILD, ROOT, run, sanitized

PACKAGE = {
    "PYTHONPATH": str(ROOT / "python/src"),
    "FLURRY_LIBRARY": str(BUILD / "lib/libflurry.so"),
    "OMP_NUM_THREADS": "1",
}
PREAMBLE = """\
import os, sys, time
import flurry
import numpy as np
from safetensors.numpy import load_file, save_file
ID = int(os.environ.get("FLURRY_TRAINER_ID", -1))
def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.005)
"""
EXTERNAL = {"model": {"name": "external", "weights": "start.safetensors"}, "data.path": None}

needs_plain_build = pytest.mark.skipif(
    sanitized(), reason="only a sanitized program can load a sanitized library"
)


def write_script(folder, body, name="train.py"):
    """Returns the command that runs it."""
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(PREAMBLE + textwrap.dedent(body))
    return [sys.executable, str(folder / name)]


def run_python(*arguments, cwd, status=0, env=None):
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | PACKAGE | (env or {})
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=200)
    assert result.returncode == status, result.stderr
    return result


def external_job(make_job, start, settings=None, trainers=2, **model):
    job = make_job(shards=(0,) * trainers)
    save_file(start, job.folder / "start.safetensors")
    job.generate(EXTERNAL | {"model": EXTERNAL["model"] | model} | (settings or {}))
    return job


def start_own(job, command, *ids, env=None):
    """Runs the command as those trainers, or as all."""
    for role in [f"trainer{i}" for i in ids] or job.trainers:
        environment = os.environ | PACKAGE | {"FLURRY_TRAINER_ID": role.removeprefix("trainer")} | (env or {})
        with open(job.folder / f"{role}.log", "a") as log:
            job.processes[role] = subprocess.Popen(
                command, cwd=job.folder, env=environment, stdout=log, stderr=log
            )
    return job


def simulate(recipe, command, *flags, cwd, env=None, **options):
    environment = os.environ | PACKAGE | (env or {})
    return run("fl_sim", recipe, *flags, "--processes", "--", *command, cwd=cwd, env=environment, **options)
