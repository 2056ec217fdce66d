"""What the benchmarks of whole jobs share: launching Flurry, and watching its processes."""

import os
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

BUILD = Path(os.environ.get("FL_BUILD") or Path(__file__).resolve().parents[1] / "build").resolve()
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def split(data: Path, nodes: int, out: Path) -> str:
    """Returns the shards' data.path."""
    command = [str(BUILD / "bin/fl_data"), "split", str(data), "--nodes", str(nodes), "--out", str(out)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return f"{out}/{{id}}"


def simulation(recipe: str, job_dir: Path, settings: Mapping[str, object]) -> list[str]:
    """The command that runs the job as real processes."""
    assignments = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    return [str(BUILD / "bin/fl_sim"), recipe, "--processes", "--job-dir", str(job_dir), *assignments]


def peak_memory(command: list[str]) -> dict[str, float]:
    """Runs fl_sim, and returns the most resident MiB that any child of each name had (the kernel's VmHWM)."""
    peaks: dict[str, float] = {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for child in psutil.Process(process.pid).children():
                try:
                    lines = Path(f"/proc/{child.pid}/status").read_text().splitlines()
                except OSError:
                    continue
                status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
                name = status["Name"][0]
                if "VmHWM" in status and name != "fl_sim":
                    peaks[name] = max(peaks.get(name, 0), int(status["VmHWM"][0]) / 1024)
            time.sleep(0.02)
    if process.returncode != 0:
        raise RuntimeError(f"{command} exited {process.returncode}")
    return peaks
