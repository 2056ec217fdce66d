"""A PyTorch network with batch norm, on MNIST shards.

    fl_data split ~/mnist --nodes 4 --out mid_data/mnist
    python examples/cnn.py --save-start cnn.safetensors
    fl_sim examples/cnn.yaml --processes -- python examples/cnn.py

With `--model mnist_cnn`, it joins that built-in model's job, beside trainers that run fl_trainer.
"""

import argparse
import gzip
import os
from collections import OrderedDict
from pathlib import Path

import flurry
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def batch_norm_cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 10)),
    )


def mnist_cnn() -> nn.Module:
    """The layers have the names that the built-in model gives them."""
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(1, 32, 5, padding=2),
            pool1=nn.Sequential(nn.MaxPool2d(2), nn.ReLU()),
            conv2=nn.Conv2d(32, 64, 5, padding=2),
            pool2=nn.Sequential(nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()),
            fc1=nn.Linear(64 * 7 * 7, 512),
            relu=nn.ReLU(),
            fc2=nn.Linear(512, 10),
        )
    )


def read_digits(folder: Path, split: str) -> TensorDataset:
    def read(kind: str, header: int) -> torch.Tensor:
        [path] = folder.glob(f"{split}-{kind}-*")
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header))

    return TensorDataset(read("images", 16).view(-1, 1, 28, 28) / 255, read("labels", 8).long())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", default="mid_data/mnist/{id}", help="this site's folder of IDX files")
    parser.add_argument("--model", choices=["batch_norm", "mnist_cnn"], default="batch_norm")
    parser.add_argument("--save-start", metavar="FILE", help="write the starting weights, and stop")
    options = parser.parse_args()
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = (mnist_cnn() if options.model == "mnist_cnn" else batch_norm_cnn()).to(device)
    if options.save_start:
        flurry.save(model, options.save_start)
        return

    folder = Path(options.data.replace("{id}", os.environ.get("FLURRY_TRAINER_ID", "{id}")))
    if not folder.is_dir():
        parser.error(f"there is no folder {folder}; run fl_data split, or name one with --data")
    train, test = read_digits(folder, "train"), read_digits(folder, "t10k")

    def evaluate() -> tuple[dict[str, float], int]:
        scores = torch.cat([model(images.to(device)).cpu() for images in torch.split(test.tensors[0], 256)])
        loss = nn.functional.cross_entropy(scores, test.tensors[1])
        accuracy = (scores.argmax(1) == test.tensors[1]).double().mean()
        return {"loss": loss.item(), "accuracy": accuracy.item()}, len(test)

    for round in flurry.rounds(model, samples=len(train), evaluate=evaluate):
        torch.manual_seed(round.seed)
        local = round.recipe["local"]
        optimizer = torch.optim.SGD(model.parameters(), lr=local["lr"], momentum=local["momentum"])
        for images, labels in DataLoader(train, local["batch_size"], shuffle=True):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            torch.autograd.backward(loss)
            optimizer.step()
            round.report(loss=loss, samples=len(labels))


if __name__ == "__main__":
    main()
