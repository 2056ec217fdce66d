"""mAP and wall time of the detectors' recipes on BCCD, with two trainers: on `trainval`, scored on `test`."""

import argparse
import json
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BUILD, simulation, split

RECIPES = {"tiny": "faster_rcnn_tiny", "r18": "faster_rcnn_r18_fpn"}


def hold_out(data: Path, folder: Path) -> Path:
    """A copy whose training list is `train` and whose test list is `val`."""
    for part in ("Annotations", "JPEGImages"):
        shutil.copytree(data / part, folder / part, copy_function=shutil.copyfile)
    lists = Path("ImageSets/Main")
    (folder / lists).mkdir(parents=True)
    shutil.copyfile(data / lists / "train.txt", folder / lists / "train.txt")
    shutil.copyfile(data / lists / "val.txt", folder / lists / "test.txt")
    return folder


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(recipe: str, data: Path, work: Path, settings: dict[str, object]) -> str:
    with tempfile.TemporaryDirectory(dir=work) as folder:
        job = Path(folder) / "job"
        start, used = time.monotonic(), children_seconds()
        done = subprocess.run(simulation(recipe, job, settings), capture_output=True, text=True, check=False)
        seconds, used = time.monotonic() - start, children_seconds() - used
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        command = [BUILD / "bin/fl_model", "eval", job / "model.safetensors", "--data", data, "--json"]
        scores = json.loads(subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout)
    figures = f"{scores['map_50']:.3f} | {scores['map']:.3f} | {seconds:.0f} | {used:.0f}"
    return f"| `{recipe}` | {settings['seed']} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="BCCD's folder, or another in Pascal VOC's layout")
    parser.add_argument("--weights", type=Path, help="a folder that holds timm/resnet18.a1_in1k")
    parser.add_argument("--only", choices=RECIPES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--validate", action="store_true", help="train on `train` and score on `val` instead")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change the recipes")
    arguments = parser.parse_args()
    if arguments.only != "tiny" and not arguments.weights:
        parser.error("ResNet-18 needs --weights; or give --only tiny")
    print("| Recipe | Seed | `map_50` | `map` | Seconds | CPU seconds |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        data = hold_out(arguments.data, work / "held_out") if arguments.validate else arguments.data
        shards = split(data, 2, work / "shards")
        for name in [arguments.only] if arguments.only else RECIPES:
            for seed in arguments.seeds:
                settings: dict[str, object] = {"data.path": shards, "seed": seed}
                settings |= {"model.weights": arguments.weights} if name == "r18" else {}
                settings |= dict(assignment.split("=", 1) for assignment in arguments.set)
                print(measure(RECIPES[name], data, work, settings), flush=True)


if __name__ == "__main__":
    main()
