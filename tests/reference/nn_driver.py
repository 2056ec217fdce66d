"""Runs the same training in nn/, through nn_driver.c, and in PyTorch with float64."""

import copy
import json
import os
import subprocess
from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import cycle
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
    logits: list = field(default_factory=list)  # before each step
    evaluations: list = field(default_factory=list)  # sessions: the totals before each step
    losses: list = field(default_factory=list)  # each step's sum
    correct: list = field(default_factory=list)
    weights: dict = field(default_factory=dict)  # by name, after the last step
    moments: list = field(default_factory=list)  # a dict like that for each of the optimiser's moments


def run_driver(verb, job, given=b"", path="", program=DRIVER):
    command = [program, verb, json.dumps(job)]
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


class Reply:
    """Trains in the driver, from the weights of `model`, and hands out what it wrote piece by piece."""

    def __init__(self, job, model, inputs, path):
        tensors = model.state_dict()
        given = b"".join(tensor.numpy().tobytes() for tensor in [*tensors.values(), *inputs])
        line, self.rest = run_driver("train", job, given, path).split(b"\n", 1)
        self.layout = [(tensor["name"], tuple(tensor["shape"])) for tensor in json.loads(line)]
        self.offset = 0
        assert self.layout == [(name, tuple(tensor.shape)) for name, tensor in tensors.items()]

    def take(self, dtype, *shape):
        values = np.frombuffer(self.rest, dtype, int(np.prod(shape)), self.offset)
        self.offset += values.nbytes
        return values.reshape(shape).astype(np.float64)

    def take_totals(self):
        names = ["loss", "correct", "samples", "reciprocal_ranks", "unknown"]
        totals = dict(zip(names, self.take(np.float64, len(names)), strict=True))
        self.in_top_k, self.absolute_error = self.take(np.float64, 2)
        return totals

    def take_tensors(self):
        return {name: self.take(np.float32, *shape) for name, shape in self.layout}

    def take_ending(self, outcome, steps):
        outcome.weights = self.take_tensors()
        if self.offset < len(self.rest):
            assert self.take(np.uint64, 1) == steps
        while self.offset < len(self.rest):
            outcome.moments.append(self.take_tensors())
        return outcome


def make_job(batches, optimizer, rate, threads):
    sizes = [len(batch) for batch in batches]
    return {
        "optimizer": optimizer,
        "rate": rate,
        "threads": threads,
        "batches": sizes,
        "max_batch": max(sizes),
    }


def train_ours(structure, model, batches, optimizer, rate, path, threads):
    """`structure` names a built-in model or lists layers; `model` gives the weights, and must match it."""
    job = dict(zip(("channels", "height", "width"), batches[0][0].shape[1:], strict=True)) | structure
    job |= make_job([labels for _, labels in batches], optimizer, rate, threads)
    reply = Reply(job, model, [part for inputs, labels in batches for part in (inputs, labels.int())], path)
    classes = model(batches[0][0][:1]).numel()
    outcome = Outcome()
    for size in job["batches"]:
        outcome.logits.append(reply.take(np.float32, size, classes))
        totals = reply.take_totals()
        outcome.losses.append(totals["loss"])
        outcome.correct.append(totals["correct"])
    return reply.take_ending(outcome, len(batches))


class Stepper:
    """torch.optim, with the driver's settings. The list of multipliers repeats to cover the tensors."""

    def __init__(self, model, optimizer, rate):
        self.weights = dict(model.named_parameters())
        self.clip, self.clip_value = optimizer.get("clip"), optimizer.get("clip_value")
        multipliers = cycle(optimizer.get("multipliers", [1]))
        groups = [
            {"params": [weight], "lr": rate * multiplier, "weight_decay": optimizer.get("weight_decay", 0)}
            for weight, multiplier in zip(self.weights.values(), multipliers, strict=False)
        ]
        if optimizer["name"] == "adam":
            betas = (optimizer["beta1"], optimizer["beta2"])
            self.rule = torch.optim.Adam(groups, betas=betas, eps=optimizer["epsilon"])
            self.moments = ["exp_avg", "exp_avg_sq"]
        elif optimizer["name"] == "adagrad":
            self.rule = torch.optim.Adagrad(
                groups, eps=optimizer["epsilon"], initial_accumulator_value=optimizer.get("accumulator", 0)
            )
            self.moments = ["sum"]
        elif optimizer["name"] == "adadelta":
            self.rule = torch.optim.Adadelta(groups, rho=optimizer["rho"], eps=optimizer["epsilon"])
            self.moments = ["square_avg", "acc_delta"]
        elif optimizer["name"] == "rmsprop":
            momentum = optimizer.get("momentum", 0)
            self.rule = torch.optim.RMSprop(
                groups, alpha=optimizer["rho"], eps=optimizer["epsilon"], momentum=momentum
            )
            self.moments = ["square_avg"] + ["momentum_buffer"] * bool(momentum)
        else:
            self.rule = torch.optim.SGD(
                groups, momentum=optimizer.get("momentum", 0), nesterov=optimizer["name"] == "nesterov"
            )
            self.moments = ["momentum_buffer"] if optimizer.get("momentum") else []

    def step(self, loss, after_clipping=lambda: None):
        self.rule.zero_grad()
        loss.backward()
        if self.clip:
            nn.utils.clip_grad_norm_(self.weights.values(), self.clip)
        if self.clip_value:
            nn.utils.clip_grad_value_(self.weights.values(), self.clip_value)
        after_clipping()
        self.rule.step()

    def finish(self, outcome):
        outcome.weights = {name: weight.detach().numpy() for name, weight in self.weights.items()}
        outcome.moments = [
            {name: self.rule.state[w][key].numpy() for name, w in self.weights.items()}
            for key in self.moments
        ]
        return outcome


def train_torch(model, batches, optimizer, rate):
    model = copy.deepcopy(model).double()
    stepper, outcome = Stepper(model, optimizer, rate), Outcome()
    for inputs, labels in batches:
        logits = model(inputs.double()).flatten(1)
        loss = nn.functional.cross_entropy(logits, labels)
        stepper.step(loss)
        outcome.logits.append(logits.detach().numpy())
        outcome.losses.append(loss.item() * len(labels))
        outcome.correct.append(int((logits.argmax(1) == labels).sum()))
    return stepper.finish(outcome)


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def assert_near(actual, expected, tolerance, what):
    """No value is further off than `tolerance` times the largest one expected."""
    scale = np.abs(expected).max()
    assert scale > 0, f"{what} is all zero, which checks nothing"
    error = np.abs(actual - expected).max() / scale
    assert error <= tolerance, f"{what} is off by {error:.2g} of its largest value"
