"""One site of own_model.py: `FOLDER MODEL STEPS start`, `... flurry`, or `... flower ID ADDRESS`.

Both systems run the same training code. Each turn adds a line to FOLDER/site<id>.log: when it began and
ended, the CPU time that it took, and its last loss.
"""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

if TYPE_CHECKING:
    from flwr.common import NDArrays, Scalar

BATCH = 32


def build(name: str) -> nn.Module:
    if name == "mnist_cnn":
        return nn.Sequential(
            *(nn.Conv2d(1, 32, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(32, 64, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, 10)),
        )
    from torchvision.models import resnet18

    model: nn.Module = resnet18(num_classes=10)
    model.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    return model


class Site:
    def __init__(self, folder: Path, model: nn.Module, steps: int, number: int) -> None:
        def read(kind: str, header: int) -> torch.Tensor:
            [path] = folder.glob(f"shards/{number}/train-{kind}-*")
            return torch.from_numpy(np.fromfile(path, np.uint8, offset=header))

        self.model, self.steps, self.log = model, steps, folder / f"site{number}.log"
        self.images, self.labels = read("images", 16).view(-1, 1, 28, 28), read("labels", 8).long()
        self.optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
        torch.manual_seed(number)

    def train(self) -> None:
        began, used = time.monotonic(), time.thread_time()
        for batch in torch.randint(len(self.labels), (self.steps, BATCH)):
            self.optimizer.zero_grad()
            loss = nn.functional.cross_entropy(self.model(self.images[batch] / 255), self.labels[batch])
            torch.autograd.backward(loss)
            self.optimizer.step()
        with self.log.open("a") as log:
            print(began, time.monotonic(), time.thread_time() - used, loss.item(), file=log)


def join_flurry(site: Site) -> None:
    import flurry

    for _ in flurry.rounds(site.model, samples=len(site.labels)):
        site.train()


def join_flower(site: Site, address: str) -> None:
    from flower_peer import join
    from flwr.client import NumPyClient

    views = [tensor.numpy() for tensor in site.model.state_dict().values()]

    class Client(NumPyClient):
        """It copies each tensor once on the way in, and not at all on the way out."""

        def fit(self, parameters: "NDArrays", config: object) -> tuple["NDArrays", int, dict[str, "Scalar"]]:
            for view, given in zip(views, parameters, strict=True):
                np.copyto(view, given, casting="unsafe")
            site.train()
            return views, len(site.labels), {}

    join(address, Client())


def main() -> None:
    folder, name, steps, role, *rest = sys.argv[1:]
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = build(name)
    if role == "flurry":
        join_flurry(Site(Path(folder), model, int(steps), int(os.environ["FLURRY_TRAINER_ID"])))
    elif role == "flower":
        join_flower(Site(Path(folder), model, int(steps), int(rest[0])), rest[1])
    else:
        import flurry

        flurry.save(model, f"{folder}/start.safetensors")
        np.savez(f"{folder}/start.npz", *(tensor.numpy() for tensor in model.state_dict().values()))


if __name__ == "__main__":
    main()
