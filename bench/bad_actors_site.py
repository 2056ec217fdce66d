"""One site of bad_actors.py: `SHARDS BAD SCALE`.

The first BAD ids train `lenet` as its recipe says, and then multiply their updates by SCALE. The rest become
fl_trainer.
"""

import os
import sys
from collections import OrderedDict
from pathlib import Path

from harness import BUILD

BATCH, LR = 32, 0.15


def attack(trainer: int, shard: Path, scale: float) -> None:
    import flurry
    import numpy as np
    import torch
    from torch import nn

    def read(kind: str, header: int) -> torch.Tensor:
        [path] = shard.glob(f"train-{kind}-*")
        return torch.from_numpy(np.fromfile(path, np.uint8, offset=header))

    torch.set_num_threads(1)
    torch.manual_seed(trainer)
    images, labels = read("images", 16).view(-1, 1, 28, 28), read("labels", 8).long()
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    layers |= {"conv1": nn.Conv2d(1, 20, 5), "pool1": nn.MaxPool2d(2), "relu1": nn.ReLU()}
    layers |= {"conv2": nn.Conv2d(20, 50, 5), "pool2": nn.MaxPool2d(2), "relu2": nn.ReLU()}
    layers |= {"flatten": nn.Flatten(), "fc1": nn.Linear(800, 10)}
    model = nn.Sequential(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=LR)
    for _ in flurry.rounds(model, samples=len(labels)):
        received = [tensor.detach().clone() for tensor in model.parameters()]
        for batch in torch.split(torch.randperm(len(labels)), BATCH):
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(images[batch] / 255), labels[batch]))
            optimizer.step()
        with torch.no_grad():
            for tensor, start in zip(model.parameters(), received, strict=True):
                tensor.copy_(start + scale * (tensor - start))


def main() -> None:
    shards, bad, scale = sys.argv[1:]
    trainer = os.environ["FLURRY_TRAINER_ID"]
    if int(trainer) < int(bad):
        attack(int(trainer), Path(shards.format(id=trainer)), float(scale))
    else:
        flags = ["--config", os.environ["FLURRY_CONFIG"], "--scheduler", os.environ["FLURRY_SCHEDULER"]]
        os.execv(BUILD / "bin/fl_trainer", ["fl_trainer", trainer, *flags])


if __name__ == "__main__":
    main()
