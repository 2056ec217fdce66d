"""Training speed and device memory of the three workloads beside PyTorch eager's, on seeded synthetic data.

PyTorch has its data on the device, cudnn.benchmark, and the fastest of the ways that are listed for it here.
"""

import argparse
import copy
import gc
import statistics
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import detection_peer
import gru4rec_step
import torch
import train_step
from harness import BUILD
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence
from turns import Step, Timing, our_side, their_turn

LAYOUTS = {"channels_last": torch.channels_last, "contiguous": torch.contiguous_format}
WARM_UP_STEPS = 3


@dataclass(frozen=True)
class Workload:
    title: str
    goal: float
    command: list[str]
    ways: Callable[[bool], dict[str, Callable[[], Step]]]  # PyTorch's, by whether TF32 is on


def mnist_cnn(options: argparse.Namespace, folder: Path) -> Workload:
    torch.manual_seed(1)
    case, shape = train_step.Case("mnist_cnn", 64), (train_step.SAMPLES, 1, 28, 28)
    pixels = torch.randint(256, shape, dtype=torch.uint8) * (torch.rand(shape) < 0.2)
    labels = torch.randint(10, shape[:1])
    train_step.write_samples(folder / "samples.bin", pixels, labels)

    def way(layout: torch.memory_format) -> Step:
        return train_step.their_step(case, pixels.to(options.device), labels.to(options.device), layout)

    ways: dict[str, Callable[[], Step]] = {name: partial(way, layout) for name, layout in LAYOUTS.items()}
    command = train_step.our_command(options.build, case, folder / "samples.bin")
    return Workload("`mnist_cnn`, images", 3, command, lambda _: ways)


class DensePeer(gru4rec_step.Peer):
    """On a GPU, merging a sparse gradient can cost more than updating the whole table."""

    sparse = False

    def __init__(self, case: gru4rec_step.Case, frequencies: Tensor, fused: bool) -> None:
        super().__init__(case, frequencies)
        self.fused = fused
        self.counts = [torch.ones(()) for _ in self.weights]

    def train(self, clicks: PackedSequence, targets: Tensor) -> None:
        gradients = self.full_gradients(self.states(clicks), targets)
        weights: list[Tensor] = list(self.weights)
        with torch.no_grad():
            if self.fused:
                torch._fused_adagrad_(
                    weights, gradients, self.squares, self.counts,
                    lr=gru4rec_step.RATE, lr_decay=0, weight_decay=0, eps=1e-10, maximize=False,
                )  # fmt: skip
            else:
                torch._foreach_addcmul_(self.squares, gradients, gradients)
                roots = torch._foreach_sqrt(self.squares)
                torch._foreach_add_(roots, 1e-10)
                torch._foreach_addcdiv_(weights, gradients, roots, -gru4rec_step.RATE)


def gru4rec(options: argparse.Namespace, folder: Path) -> Workload:
    case, batches = gru4rec_step.Case("adagrad"), gru4rec_step.draw_batches()
    gru4rec_step.write_batches(folder / "batches.bin", batches)
    packed = [gru4rec_step.pack(batch) for batch in batches]
    frequencies = gru4rec_step.count_clicks(batches)

    def way(make: Callable[[gru4rec_step.Case, Tensor], gru4rec_step.Peer]) -> Step:
        with torch.device(options.device):
            peer = make(case, frequencies.to(options.device))
        peer.gru.flatten_parameters()
        moved = [(clicks.to(options.device), targets.to(options.device)) for clicks, targets in packed]
        return gru4rec_step.their_step(peer, moved)

    ways: dict[str, Callable[[], Step]] = {
        "sparse": partial(way, gru4rec_step.Peer),
        "dense, fused": partial(way, partial(DensePeer, fused=True)),
        "dense, foreach": partial(way, partial(DensePeer, fused=False)),
    }
    command = gru4rec_step.our_command(options.build, case, folder / "batches.bin")
    return Workload("`gru4rec`, clicks", 1.5, command, lambda _: ways)


def r50_fpn(options: argparse.Namespace, folder: Path) -> Workload:
    small = {"short_side": 64, "long_side": 96, "region_samples": 8}
    case = detection_peer.Case("faster_rcnn_r50_fpn", 90, 2, 1e-4, small if options.small else {})
    height, width = (64, 96) if options.small else (800, 1333)
    scenes, model = (
        detection_peer.draw_scenes(8, height, width, case.classes),
        detection_peer.build_twin(case),
    )

    def way(layout: torch.memory_format) -> Step:
        return detection_peer.their_step(case, copy.deepcopy(model), scenes, options.device, layout)

    def ways(tf32: bool) -> dict[str, Callable[[], Step]]:
        """cudnn.benchmark takes many seconds for each. Tensor cores want channels last, and others do not."""
        names = list(LAYOUTS) if options.thorough else ["channels_last" if tf32 else "contiguous"]
        return {name: partial(way, LAYOUTS[name]) for name in names}

    command = detection_peer.our_command(options.build, case, model, scenes, folder)
    return Workload("`faster_rcnn_r50_fpn`, pictures", 1, command, ways)


WORKLOADS = {"mnist_cnn": mnist_cnn, "gru4rec": gru4rec, "r50_fpn": r50_fpn}


def fastest_way(ways: dict[str, Callable[[], Step]], timing: Timing, on_gpu: bool) -> tuple[str, Step, float]:
    """Returns its name, its step, and the most MiB that its tensors took once it was warm."""
    found = []
    for name, make in ways.items():
        gc.collect()
        before = torch.cuda.memory_allocated() if on_gpu else 0
        try:
            step = make()
            for _ in range(WARM_UP_STEPS):
                step()
        except (RuntimeError, NotImplementedError) as error:
            print(f"PyTorch cannot run {name!r}: {str(error)[:200]}", file=sys.stderr)
            continue
        if on_gpu:
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
        speed = their_turn(step, timing)
        peak = torch.cuda.max_memory_allocated() if on_gpu else 0
        found.append((speed, name, step, (peak - before) / 2**20))
    if not found:
        raise RuntimeError("PyTorch ran in none of its ways")
    return max(found, key=lambda way: way[0])[1:]


def measure(workload: Workload, tf32: bool, options: argparse.Namespace) -> list[str]:
    on_gpu = options.device != "cpu"
    timing = Timing(options.turns, options.seconds, wait=torch.cuda.synchronize if on_gpu else None)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
    command = [*workload.command, "--device", options.device] + ["--tf32"] * tf32
    with ExitStack() as stack:
        sides, firsts = [], []
        for flags in [[], ["--deterministic"]][: 1 + options.deterministic]:
            sides.append(stack.enter_context(our_side(command + flags, timing)))
            firsts.append(sides[-1]())
        way, step, mebibytes = fastest_way(workload.ways(tf32), timing, on_gpu)
        turns = [[side().speed for side in sides] + [their_turn(step, timing)] for _ in range(timing.turns)]
    ours, *fixed, theirs = (statistics.median(speeds) for speeds in zip(*turns, strict=True))
    speeds = [f"{speed:,.{0 if speed >= 1000 else 1}f}" for speed in (ours, *fixed, theirs)]
    memory = f"{firsts[0].mebibytes:,.0f} / {mebibytes:,.0f}" if on_gpu else ""
    return [*speeds, way, f"{ours / theirs:.2f}x", f"{workload.goal}x", memory]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--build", type=Path, default=BUILD)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or cpu to try this script")
    parser.add_argument("--tf32", choices=["off", "on", "both"], default="both")
    parser.add_argument("--deterministic", action="store_true", help="time our deterministic algorithms too")
    parser.add_argument("--thorough", action="store_true", help="try both of PyTorch's layouts for R50-FPN")
    parser.add_argument("--small", action="store_true", help="tiny pictures, to try this script")
    parser.add_argument("--turns", type=int, default=5, help="timed turns of each side, for each row")
    parser.add_argument("--seconds", type=float, default=0.2, help="length of a turn")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}; there are {', '.join(WORKLOADS)}")
    if options.device != "cpu" and not torch.cuda.is_available():
        parser.error(f"PyTorch {torch.__version__} finds no GPU")
    return options


def main() -> None:
    options = parse_arguments()
    place = "the CPU"
    if options.device != "cpu":
        torch.cuda.set_device(torch.device(options.device).index or 0)
        torch.zeros(1, device=options.device)  # or its context would count as our memory
        place = torch.cuda.get_device_name()
    torch.backends.cudnn.benchmark = True
    torch.autograd.set_multithreading_enabled(False)  # waking its thread is much of a short step
    columns = ["Flurry"] + ["Deterministic"] * options.deterministic + ["PyTorch", "Its way", "Ratio", "Goal"]
    columns = ["A second of", "TF32", *columns, "MiB, ours / its"]
    print(f"Medians of {options.turns} turns on {place}, beside PyTorch {torch.__version__}\n")
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
    failed = False
    for name in options.workloads or WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            workload = WORKLOADS[name](options, Path(folder))
            for tf32 in ["off", "on"] if options.tf32 == "both" else [options.tf32]:
                try:
                    cells = measure(workload, tf32 == "on", options)
                except (RuntimeError, BrokenPipeError) as error:
                    cells, failed = [f"failed: {error}"], True
                print(f"| {' | '.join([workload.title, tf32, *cells])} |", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
