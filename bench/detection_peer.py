"""A detector's training step in torchvision, and the files that give bench_detection_step the same work."""

import subprocess
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

import detector_twins
import torch
from torch import Tensor
from turns import Step

STRIDE, MOMENTUM, WEIGHT_DECAY = 32, 0.9, 1e-4


@dataclass(frozen=True)
class Case:
    model: str
    classes: int
    batch: int
    rate: float
    options: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Scenes:
    pixels: Tensor  # pictures x 3 x height x width, normalised and padded
    sizes: list[tuple[int, int]]  # heights and widths
    targets: list[dict[str, Tensor]]  # torchvision's: labels count from 1


def draw_scenes(count: int, height: int, width: int, classes: int) -> Scenes:
    """Noise, with seven boxes on average, as COCO has, from 4% to 60% of a side."""
    torch.manual_seed(1)
    pixels = torch.zeros(count, 3, height + -height % STRIDE, width + -width % STRIDE)
    pixels[..., :height, :width].normal_()
    targets = []
    for objects in torch.randint(1, 14, (count,)).tolist():
        sides = 0.04 * 15 ** torch.rand(objects, 2)
        corners = torch.rand(objects, 2) * (1 - sides)
        boxes = torch.cat([corners, corners + sides], 1) * torch.tensor([width, height] * 2)
        targets.append({"boxes": boxes, "labels": torch.randint(1, classes + 1, (objects,))})
    return Scenes(pixels, [(height, width)] * count, targets)


def build_twin(case: Case) -> Any:
    """Residual branches start small, or random weights under frozen batch norm would overflow."""
    torch.manual_seed(1)
    model = detector_twins.build(case.model, case.classes, case.options)
    last_norm = ".bn3.weight" if "r50" in case.model else ".bn2.weight"
    for name, tensor in model.state_dict().items():
        if name.endswith(last_norm):
            tensor.mul_(0.25)
    return model


def our_command(build: Path, case: Case, model: Any, scenes: Scenes, folder: Path) -> list[str]:
    """Writes the scenes and the model's weights to the folder."""
    command = [str(build / "bench" / "bench_detection_step"), case.model, "--classes", str(case.classes)]
    command += [word for name, value in case.options.items() for word in ("--option", f"{name}={value}")]
    names = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    tensors = model.state_dict()
    torch.cat([tensors[name].flatten() for name in names]).cpu().numpy().tofile(folder / "weights.bin")
    values = [torch.tensor([len(scenes.pixels), *scenes.pixels.shape[2:]]), scenes.pixels]
    for size, target in zip(scenes.sizes, scenes.targets, strict=True):
        values += [torch.tensor([*size, len(target["labels"])])]
        values += [torch.cat([target["boxes"], target["labels"][:, None] - 1.0], 1)]
    torch.cat([part.flatten().float() for part in values]).numpy().tofile(folder / "scenes.bin")
    command += [str(folder / "scenes.bin"), "--weights", str(folder / "weights.bin")]
    command += ["--batch", str(case.batch), "--rate", str(case.rate)]
    return [*command, "--momentum", str(MOMENTUM), "--weight-decay", str(WEIGHT_DECAY)]


def their_step(case: Case, model: Any, scenes: Scenes, device: str, layout: torch.memory_format) -> Step:
    """Trains `model` itself, with its batches already on the device."""
    model.to(device, memory_format=layout).train()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.SGD(weights, case.rate, MOMENTUM, weight_decay=WEIGHT_DECAY, fused=True)
    pixels = scenes.pixels.to(device, memory_format=layout)
    targets = [{key: value.to(device) for key, value in target.items()} for target in scenes.targets]
    firsts = cycle(range(0, len(pixels) - case.batch + 1, case.batch))

    def next_step() -> int:
        first = next(firsts)
        part = slice(first, first + case.batch)
        losses = detector_twins.run(model, pixels[part], scenes.sizes[part], targets[part])
        optimizer.zero_grad()
        sum(losses.values()).backward()
        optimizer.step()
        return case.batch

    return next_step
