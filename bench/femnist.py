"""The femnist recipe's accuracy, beside that of the same network and the same rounds in PyTorch.

PyTorch reads the JSON itself, and draws its own starting weights and batches. It takes Flurry's cohorts."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import torch
import yaml
from harness import BUILD
from torch import Tensor, nn

Samples = tuple[Tensor, Tensor]


def read_writers(folder: Path) -> list[Samples]:
    return [
        (torch.tensor(user["x"]).reshape(-1, 1, 28, 28), torch.tensor(user["y"]))
        for path in sorted(folder.glob("*.json"))
        for user in json.loads(path.read_text())["user_data"].values()
    ]


def make_network() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in (1, 16), (16, 32):
        layers += [nn.Conv2d(inputs, outputs, 5), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 4 * 4, 62))


def run_round(network: nn.Module, optimizer: torch.optim.SGD, cohort: list[Samples], batch_size: int) -> None:
    start = {name: value.clone() for name, value in network.state_dict().items()}
    mean = {name: torch.zeros(value.shape) for name, value in start.items()}
    total = sum(len(labels) for _, labels in cohort)
    for images, labels in cohort:
        network.load_state_dict(start)
        for batch in torch.split(torch.randperm(len(labels)), batch_size):
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(network(images[batch]), labels[batch]))
            optimizer.step()
        for name, value in network.state_dict().items():
            mean[name] += value * (len(labels) / total)
    network.load_state_dict(mean)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with LEAF's train/ and test/")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as job:
        settings = ["--set", f"data.path={options.data}", "--set", f"seed={options.seed}"]
        subprocess.run([BUILD / "bin/fl_sim", "femnist", "--job-dir", job, *settings], check=True)
        rounds = [json.loads(line) for line in Path(job, "metrics.jsonl").read_text().splitlines()]
        local = yaml.safe_load(Path(job, "recipe.yaml").read_text())["local"]
    print(f"Flurry:  accuracy {rounds[-1]['test']['accuracy']:.4f}", flush=True)

    torch.set_num_threads(1)
    torch.manual_seed(options.seed)
    writers = read_writers(options.data / "train")
    network = make_network()
    optimizer = torch.optim.SGD(network.parameters(), local["lr"])
    cosine = local["schedule"]
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(
        optimizer, cosine["length"], local["lr"] * cosine["floor"]
    )
    for line in rounds:
        run_round(network, optimizer, [writers[i] for i in line["trainers"]], local["batch_size"])
        schedule.step()
    images, labels = (torch.cat(part) for part in zip(*read_writers(options.data / "test"), strict=True))
    with torch.no_grad():
        print(f"PyTorch: accuracy {(network.eval()(images).argmax(1) == labels).float().mean():.4f}")


if __name__ == "__main__":
    main()
