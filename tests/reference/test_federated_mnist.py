"""The command sequence of the README on real MNIST, with the saved file checked by PyTorch."""

import gzip
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

BIN = Path(os.environ.get("FL_BUILD") or Path(__file__).resolve().parents[2] / "build").resolve() / "bin"


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 32, 5, padding=2), nn.Conv2d(32, 64, 5, padding=2)
        self.fc1, self.fc2 = nn.Linear(3136, 512), nn.Linear(512, 10)

    def forward(self, x):
        for convolution in (self.conv1, self.conv2):
            x = functional.max_pool2d(convolution(x).relu(), 2)
        return self.fc2(self.fc1(x.flatten(1)).relu())


def read(path, header):
    return torch.from_numpy(np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header).copy())


@pytest.mark.parametrize(
    ("changes", "least"),
    [
        (["--set", "rounds=2", "--set", "local.steps=100"], 0.9),
        pytest.param([], 0.99, marks=pytest.mark.slow),
    ],
    ids=["briefly", "the whole recipe"],
)
def test_pytorch_loads_the_saved_file_and_gets_the_same_accuracy(tmp_path, changes, least):
    mnist = Path(os.environ.get("FL_TEST_DATA", "/nowhere")).resolve() / "mnist"
    if not mnist.is_dir():
        pytest.skip("needs real MNIST: set FL_TEST_DATA to a folder that holds mnist/")

    def run(name, *arguments):
        return subprocess.run(
            [BIN / name, *arguments], check=True, cwd=tmp_path, stdout=subprocess.PIPE
        ).stdout

    run("fl_data", "split", mnist, "--nodes", "4", "--out", "mid_data/mnist")
    summary = json.loads(run("fl_sim", "mnist_cnn", "--processes", "--json", *changes))
    scored = json.loads(run("fl_model", "eval", summary["model"], "--data", mnist, "--json"))
    net = Net()
    net.load_state_dict(load_file(summary["model"]))
    images = read(mnist / "t10k-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28) / 255
    labels = read(mnist / "t10k-labels-idx1-ubyte.gz", 8).long()
    with torch.no_grad():
        logits = torch.cat([net(batch) for batch in images.split(200)])
    accuracy = (logits.argmax(1) == labels).sum().item() / len(labels)
    assert accuracy >= least
    for ours in (scored, summary["last"]["test"]):
        assert ours["accuracy"] == accuracy
        assert ours["loss"] == pytest.approx(functional.cross_entropy(logits, labels).item(), rel=1e-5)
