"""Runs the same training in nn/, through nn_driver.c, and in PyTorch with float64."""

import copy
import json
import os
import subprocess
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

DRIVER = Path(os.environ.get("FL_BUILD", "build")) / "tests" / "reference" / "nn_driver"
PATHS = ["avx512", "avx2", "portable", "reference"]
PATHS_AND_THREADS = [(path, threads) for path in PATHS[:3] for threads in (1, 2)] + [("reference", 1)]

torch.set_num_threads(1)


@dataclass
class Outcome:
    logits: list  # before each step
    losses: list  # each step's sum
    correct: list
    weights: dict  # by name, after the last step
    moments: list  # a dict like that for each of the optimiser's moments


def run_driver(verb, job, given=b"", path=""):
    command = [DRIVER, verb, json.dumps(job)]
    environment = os.environ | {"FLURRY_CPU": path}
    done = subprocess.run(
        command, input=given, capture_output=True, env=environment, timeout=300, check=False
    )
    if b"this CPU cannot run" in done.stderr:
        pytest.skip(f"this CPU has no {path}")
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def named(**layers):
    return nn.Sequential(OrderedDict(layers))


class Dense(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs.flatten(1))


def random_batches(sizes, shape, classes):
    return [(torch.randn(size, *shape), torch.randint(classes, (size,))) for size in sizes]


def train_ours(structure, model, batches, optimizer, rate, path, threads):
    """`structure` names a built-in model or lists layers; `model` gives the weights, and must match it."""
    sizes = [len(labels) for _, labels in batches]
    job = dict(zip(("channels", "height", "width"), batches[0][0].shape[1:], strict=True)) | structure
    job |= {
        "optimizer": optimizer,
        "rate": rate,
        "threads": threads,
        "batches": sizes,
        "max_batch": max(sizes),
    }
    tensors = model.state_dict()
    given = [*tensors.values(), *(part for inputs, labels in batches for part in (inputs, labels.int()))]
    output = run_driver("train", job, b"".join(tensor.numpy().tobytes() for tensor in given), path)
    line, rest = output.split(b"\n", 1)
    layout = [(tensor["name"], tuple(tensor["shape"])) for tensor in json.loads(line)]
    assert layout == [(name, tuple(tensor.shape)) for name, tensor in tensors.items()]

    offset = 0

    def take(dtype, *shape):
        nonlocal offset
        values = np.frombuffer(rest, dtype, int(np.prod(shape)), offset)
        offset += values.nbytes
        return values.reshape(shape).astype(np.float64)

    def take_tensors():
        return {name: take(np.float32, *shape) for name, shape in layout}

    classes = model(batches[0][0][:1]).numel()
    steps = [(take(np.float32, size, classes), *take(np.float64, 2)) for size in sizes]
    outcome = Outcome(*map(list, zip(*steps, strict=True)), weights=take_tensors(), moments=[])
    if offset < len(rest):
        assert take(np.uint64, 1) == len(batches)
    while offset < len(rest):
        outcome.moments.append(take_tensors())
    return outcome


def train_torch(model, batches, optimizer, rate):
    model = copy.deepcopy(model).double()
    decay = optimizer.get("weight_decay", 0)
    if optimizer["name"] == "adam":
        betas = (optimizer["beta1"], optimizer["beta2"])
        stepper = torch.optim.Adam(model.parameters(), rate, betas, optimizer["epsilon"], decay)
        moments = ["exp_avg", "exp_avg_sq"]
    else:
        stepper = torch.optim.SGD(model.parameters(), rate, optimizer.get("momentum", 0), weight_decay=decay)
        moments = ["momentum_buffer"] if optimizer.get("momentum") else []
    outcome = Outcome([], [], [], {}, [])
    for inputs, labels in batches:
        stepper.zero_grad()
        logits = model(inputs.double()).flatten(1)
        loss = nn.functional.cross_entropy(logits, labels)
        loss.backward()
        if "clip" in optimizer:
            nn.utils.clip_grad_norm_(model.parameters(), optimizer["clip"])
        stepper.step()
        outcome.logits.append(logits.detach().numpy())
        outcome.losses.append(loss.item() * len(labels))
        outcome.correct.append(int((logits.argmax(1) == labels).sum()))
    weights = dict(model.named_parameters())
    outcome.weights = {name: weight.detach().numpy() for name, weight in weights.items()}
    outcome.moments = [
        {name: stepper.state[w][key].numpy() for name, w in weights.items()} for key in moments
    ]
    return outcome


def assert_near(actual, expected, tolerance, what):
    """No value is further off than `tolerance` times the largest one expected."""
    scale = np.abs(expected).max()
    assert scale > 0, f"{what} is all zero, which checks nothing"
    error = np.abs(actual - expected).max() / scale
    assert error <= tolerance, f"{what} is off by {error:.2g} of its largest value"
