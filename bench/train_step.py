"""Samples a second of Flurry's CPU back end beside PyTorch's, taking turns on the same MNIST batches."""

import argparse
import gzip
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

SAMPLES = 12_800

# Without these glibc returns large buffers to the kernel, and PyTorch faults them in again at each step.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}


@dataclass(frozen=True)
class Case:
    model: str
    batch: int
    work: str = "sgd"  # or "momentum" or "evaluate"
    threads: int = 1
    goal: float | None = None

    @property
    def rate(self) -> float:
        return 0.01 if self.work == "momentum" else 0.05

    @property
    def momentum(self) -> float:
        return 0.9 if self.work == "momentum" else 0.0


CASES = [
    Case("mnist_cnn", 10, goal=2),
    Case("mnist_cnn", 64, goal=1.3),
    Case("lenet", 10, goal=3),
    Case("mnist_mlp", 10, goal=4),
    Case("mnist_softmax", 10),
    Case("mnist_cnn", 10, "momentum"),
    Case("mnist_cnn", 64, "momentum"),
    Case("lenet", 10, "momentum"),
    Case("mnist_mlp", 10, "momentum"),
    Case("mnist_cnn", 64, "evaluate"),
    Case("lenet", 64, "evaluate"),
    Case("mnist_mlp", 64, "evaluate"),
    Case("mnist_cnn", 10, threads=2),
    Case("mnist_cnn", 64, threads=2),
]


def read_idx(folder: Path, name: str, header: int, count: int) -> Tensor:
    plain = folder / name
    content = plain.read_bytes() if plain.exists() else gzip.decompress((folder / f"{name}.gz").read_bytes())
    return torch.from_numpy(np.frombuffer(content, np.uint8, count, header).copy())


def torch_model(name: str) -> nn.Module:
    """ReLU follows pooling, which gives the same result for a quarter of its work."""

    def convolution(channels: int, filters: int, padding: int) -> list[nn.Module]:
        return [nn.Conv2d(channels, filters, 5, padding=padding), nn.MaxPool2d(2), nn.ReLU(inplace=True)]

    def dense(*sizes: int) -> list[nn.Module]:
        layers: list[nn.Module] = [nn.Flatten()]
        for inputs, outputs in pairwise(sizes):
            layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
        return layers[:-1]

    layers = {
        "mnist_cnn": convolution(1, 32, 2) + convolution(32, 64, 2) + dense(3136, 512, 10),
        "lenet": convolution(1, 20, 0) + convolution(20, 50, 0) + dense(800, 10),
        "mnist_mlp": dense(784, 200, 200, 10),
        "mnist_softmax": dense(784, 10),
    }
    model = nn.Sequential(*layers[name])
    for weight in model.parameters():
        if weight.dim() == 4:
            weight.data = weight.data.to(memory_format=torch.channels_last)
    return model


def torch_step(case: Case) -> Callable[[Tensor, Tensor], None]:
    """The update is written out, because torch.optim's bookkeeping is a large share of a small step."""
    model = torch_model(case.model)
    weights: list[Tensor] = list(model.parameters())
    velocities = [torch.zeros_like(weight) for weight in weights]

    def evaluate(images: Tensor, labels: Tensor) -> None:
        with torch.inference_mode():
            nn.functional.cross_entropy(model(images), labels)

    def train(images: Tensor, labels: Tensor) -> None:
        steps = list(torch.autograd.grad(nn.functional.cross_entropy(model(images), labels), weights))
        with torch.no_grad():
            if case.momentum:
                for velocity, gradient in zip(velocities, steps, strict=True):
                    torch.add(gradient, velocity, alpha=case.momentum, out=velocity)
                steps = velocities
            torch._foreach_add_(weights, steps, alpha=-case.rate)

    return evaluate if case.work == "evaluate" else train


def compare(
    case: Case, images: Tensor, labels: Tensor, samples: Path, options: argparse.Namespace
) -> tuple[list[float], list[float], str]:
    """Returns our speed in each turn, PyTorch's, and our device. A first turn of each only warms up."""
    command = [str(options.build / "bench" / "bench_train_step"), case.model, str(samples)]
    command += ["--batch", str(case.batch), "--threads", str(case.threads), "--seconds", str(options.seconds)]
    command += ["--rate", str(case.rate), "--momentum", str(case.momentum)]
    command += ["--evaluate"] * (case.work == "evaluate") + ["--cpu-time"] * options.cpu_time
    clock = time.thread_time if options.cpu_time else time.perf_counter
    torch.manual_seed(1)
    torch.set_num_threads(case.threads)
    step = torch_step(case)
    batches = list(zip(torch.split(images, case.batch), torch.split(labels, case.batch), strict=True))
    ours, theirs, taken, device = [], [], 0, ""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
        assert worker.stdin and worker.stdout
        for _ in range(options.turns + 1):
            print(file=worker.stdin, flush=True)
            answer = worker.stdout.readline().strip().split(maxsplit=2)
            if not answer or not math.isfinite(float(answer[1])):
                sys.exit(f"{case} failed or diverged")
            ours.append(float(answer[0]))
            device = answer[2]
            start, before = clock(), taken
            while clock() - start < options.seconds:
                step(*batches[taken % len(batches)])
                taken += 1
            theirs.append((taken - before) * case.batch / (clock() - start))
    return ours[1:], theirs[1:], device


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mnist = Path(os.environ.get("FL_TEST_DATA", "data")) / "mnist"
    parser.add_argument("--data", type=Path, default=mnist, help="IDX folder (default: $FL_TEST_DATA/mnist)")
    parser.add_argument("--build", type=Path, default=Path(os.environ.get("FL_BUILD", "build")))
    parser.add_argument("--turns", type=int, default=9, help="timed turns of each side, for each row")
    parser.add_argument("--seconds", type=float, default=0.4, help="length of a turn")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; one-thread rows only")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder; give --data or set FL_TEST_DATA")
    if not ALLOCATOR.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | ALLOCATOR)
    torch.set_flush_denormal(True)

    images = read_idx(options.data, "train-images-idx3-ubyte", 16, SAMPLES * 784).view(-1, 1, 28, 28) / 255
    labels = read_idx(options.data, "train-labels-idx1-ubyte", 8, SAMPLES).long()
    images = images.to(memory_format=torch.channels_last)
    print(f"Samples a second, median / best of {options.turns} turns, beside PyTorch {torch.__version__}\n")
    print("| Model | Batch | Work | Device | Flurry | PyTorch | Ratio of medians | Goal |")
    print("|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        samples = Path(folder) / "samples.bin"
        samples.write_bytes(images.numpy().tobytes() + labels.int().numpy().tobytes())
        for case in CASES:
            if options.cpu_time and case.threads > 1:
                continue
            ours, theirs, device = compare(case, images, labels, samples, options)
            cells = [f"`{case.model}`", str(case.batch), case.work, device]
            cells += [f"{statistics.median(side):,.0f} / {max(side):,.0f}" for side in (ours, theirs)]
            cells += [f"{statistics.median(ours) / statistics.median(theirs):.1f}x"]
            cells += [f"{case.goal}x" if case.goal else ""]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
