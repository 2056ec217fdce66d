"""The same PyTorch training under Flurry and under Flower's gRPC runtime, in turns, on loopback."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from harness import BUILD, FASHION_MNIST, simulation, split
from rounds import FLOWER_ENVIRONMENT, WARM_UP, flower

HERE = Path(__file__).resolve().parent
Figures = dict[str, float]


def peak_mib(process: psutil.Process) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def uncovered(spans: list[tuple[float, float]], begin: float, end: float) -> float:
    """The seconds from `begin` to `end` that lie in no span."""
    idle = 0.0
    for start, stop in [*sorted(spans), (end, end)]:
        idle += max(min(start, end) - begin, 0)
        begin = max(begin, stop)
    return idle


def watch(leader: "subprocess.Popen[str]", launched: float, folder: Path, rounds: int) -> Figures:
    """The rounds that count are those after the warm-up and before the last, when processes begin to exit."""
    assert leader.stderr
    used: dict[int, float] = {}
    for line in leader.stderr:
        if (found := re.search(r"round (\d+)/", line)) and int(found[1]) in (WARM_UP, rounds - 1):
            everyone = psutil.Process().children(recursive=True)
            used[int(found[1])] = sum(sum(process.cpu_times()[:2]) for process in everyone)
            peaks = {process: peak_mib(process) for process in everyone}
            sites = sum(mib for process, mib in peaks.items() if is_site(process))
    if leader.wait() != 0 or len(used) != 2:
        raise RuntimeError(f"{leader.args!r} exited {leader.returncode}")
    ended = time.monotonic()
    logs = sorted(folder.glob("site*.log"))
    turns = [[[*map(float, line.split())] for line in log.read_text().splitlines()] for log in logs]
    for log in logs:
        log.unlink()
    begin, end = (min(site[number][0] for site in turns) for number in (WARM_UP, rounds - 1))
    counted, count = [turn for site in turns for turn in site[WARM_UP : rounds - 1]], rounds - 1 - WARM_UP
    overhead = used[rounds - 1] - used[WARM_UP] - sum(turn[2] for turn in counted)
    return {
        "Outside training, ms a round": 1000
        * uncovered([(a, b) for a, b, *_ in counted], begin, end)
        / count,
        "CPU outside training, ms a round": 1000 * overhead / count,
        "A round, ms": 1000 * (end - begin) / count,
        "The whole job, s": ended - launched,
        "Memory of all processes, MiB": sum(peaks.values()),
        "Of that, other than the sites'": sum(peaks.values()) - sites,
        "The last step's loss": statistics.mean(site[-1][3] for site in turns),
    }


def is_site(process: psutil.Process) -> bool:
    return "own_model_site.py" in process.cmdline()[1]


def compare(folder: Path, model: str, options: argparse.Namespace) -> None:
    site = [sys.executable, str(HERE / "own_model_site.py"), str(folder), model, str(options.steps)]
    subprocess.run([*site, "start"], check=True)
    (folder / "own.yaml").write_text(f"model: {{name: external, weights: '{folder}/start.safetensors'}}\n")
    settings = {
        "rounds": options.rounds,
        "federation.trainers": options.trainers,
        "network.local_sockets": not options.tcp,
    }

    def client(number: int, address: str) -> list[str]:
        return [*site, "flower", str(number), address]

    theirs, ours = [], []
    for turn in range(options.turns):
        launched = time.monotonic()
        with flower(options.trainers, options.rounds, client, str(folder / "start.npz")) as processes:
            theirs.append(watch(processes[0], launched, folder, options.rounds))
        command = [
            *simulation(str(folder / "own.yaml"), folder / f"{model}{turn}", settings),
            "--",
            *site,
            "flurry",
        ]
        launched = time.monotonic()
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            ours.append(watch(process, launched, folder, options.rounds))
    for measure in ours[0]:
        peer, own = (statistics.median(run[measure] for run in runs) for runs in (theirs, ours))
        print(f"| `{model}` | {measure} | {peer:.5g} | {own:.5g} | {peer / own:.2f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FASHION_MNIST, help="an IDX folder")
    parser.add_argument(
        "--models", nargs="+", choices=["mnist_cnn", "resnet18"], default=["mnist_cnn", "resnet18"]
    )
    parser.add_argument("--trainers", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=16)
    parser.add_argument("--steps", type=int, default=1, help="batches that a site trains on in a round")
    parser.add_argument("--turns", type=int, default=3, help="runs of each system; medians are shown")
    parser.add_argument("--tcp", action="store_true", help="give Flurry encrypted TCP, not its Unix socket")
    options = parser.parse_args()
    # Both sides' sites get the allocator's settings, which speed up PyTorch too.
    os.environ.update(FLOWER_ENVIRONMENT, OMP_NUM_THREADS="1", PYTHONPATH=str(HERE.parent / "python/src"))
    os.environ["FLURRY_LIBRARY"] = str(BUILD / "lib/libflurry.so")
    print("| Model | Measure | Flower | Flurry | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        split(options.data, options.trainers, Path(folder) / "shards")
        for model in options.models:
            compare(Path(folder), model, options)


if __name__ == "__main__":
    main()
