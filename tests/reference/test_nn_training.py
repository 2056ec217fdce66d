"""Ten steps of each model with each optimiser agree with PyTorch, on every CPU path."""

from functools import lru_cache

import pytest
import torch
from nn_driver import (
    PATHS_AND_THREADS,
    Dense,
    assert_near,
    distance,
    named,
    random_batches,
    train_ours,
    train_torch,
)
from torch import nn

BATCHES = [3, 2, 4, 1, 2, 3, 1, 2, 1, 2]
ADAM = {"name": "adam", "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
OPTIMIZERS = {
    "sgd": ({"name": "sgd"}, 0.01),
    "sgd, multipliers": ({"name": "sgd", "multipliers": [0.5, 2, 1.5]}, 0.01),
    "sgd, decay": ({"name": "sgd", "weight_decay": 0.05}, 0.01),
    "momentum, decay": ({"name": "sgd", "momentum": 0.9, "weight_decay": 0.01}, 0.003),
    "sgd, clip": ({"name": "sgd", "clip": 0.5}, 0.05),
    "adagrad, decay, multipliers": (
        {"name": "adagrad", "epsilon": 1e-4, "weight_decay": 0.01, "multipliers": [1, 3, 0.5]},
        0.001,
    ),
    "adam": (ADAM, 0.001),
    "adam, decay, clip": (ADAM | {"beta1": 0.8, "epsilon": 1e-4, "weight_decay": 0.01, "clip": 2.0}, 0.001),
}


def convolutions(channels, first, second, kernel, padding, pool):
    return {
        "conv1": nn.Conv2d(channels, first, kernel, padding=padding),
        "after1": nn.Sequential(nn.ReLU(), nn.MaxPool2d(pool)),
        "conv2": nn.Conv2d(first, second, kernel, padding=padding),
        "after2": nn.Sequential(nn.ReLU(), nn.MaxPool2d(pool)),
    }


def dense(*sizes):
    layers = {}
    for index in range(1, len(sizes)):
        layers[f"fc{index}"] = Dense(sizes[index - 1], sizes[index])
        if index + 1 < len(sizes):
            layers[f"relu{index}"] = nn.ReLU()
    return layers


# The model's name, its options, the input's shape, the classes, and its layers in PyTorch.
MODELS = {
    "mnist_cnn": (
        "mnist_cnn",
        {},
        (1, 28, 28),
        10,
        lambda: convolutions(1, 32, 64, 5, 2, 2) | dense(3136, 512, 10),
    ),
    "lenet": ("lenet", {}, (1, 28, 28), 10, lambda: convolutions(1, 20, 50, 5, 0, 2) | dense(800, 10)),
    "mnist_mlp": ("mnist_mlp", {}, (1, 28, 28), 10, lambda: dense(784, 200, 200, 10)),
    "mnist_softmax": ("mnist_softmax", {}, (1, 28, 28), 10, lambda: dense(784, 10)),
    "odd cnn": (
        "mnist_cnn",
        {"channels1": 9, "channels2": 13, "hidden": 37},
        (3, 17, 22),
        7,
        lambda: convolutions(3, 9, 13, 5, 2, 2) | dense(13 * 4 * 5, 37, 7),
    ),
    "odd lenet": (
        "lenet",
        {"channels1": 6, "channels2": 11, "kernel": 3, "pool": 3},
        (2, 26, 35),
        3,
        lambda: convolutions(2, 6, 11, 3, 0, 3) | dense(11 * 2 * 3, 3),
    ),
    "odd mlp": ("mnist_mlp", {"hidden": 45}, (2, 5, 7), 62, lambda: dense(70, 45, 45, 62)),
}


@lru_cache(maxsize=1)
def prepare(model_case, optimizer_case):
    name, options, shape, classes, layers = MODELS[model_case]
    torch.manual_seed(0)
    model = named(**layers())
    batches = random_batches(BATCHES, shape, classes)
    structure = {"model": name, "options": options, "classes": classes}
    return structure, model, batches, train_torch(model, batches, *OPTIMIZERS[optimizer_case])


@pytest.mark.parametrize(
    ("model_case", "optimizer_case", "path", "threads"),
    [
        (model, optimizer, *way)
        for model in MODELS
        for optimizer in OPTIMIZERS
        for way in PATHS_AND_THREADS
        if "multipliers" not in optimizer or model.startswith("odd")
    ],
)
def test_ten_steps_match(model_case, optimizer_case, path, threads):
    structure, model, batches, expected = prepare(model_case, optimizer_case)
    actual = train_ours(structure, model, batches, *OPTIMIZERS[optimizer_case], path, threads)
    assert actual.losses == pytest.approx(expected.losses, rel=1e-5)
    assert actual.correct == expected.correct
    assert_near(actual.logits[-1], expected.logits[-1], 1e-4, "the last step's output")

    # Changes are compared, because ten steps move a weight by a small part of itself. Adam divides by the
    # gradient's size, which magnifies the rounding of gradients as small as its epsilon.
    tolerance = 1e-3 if optimizer_case == "adam" else 1e-4
    for name, tensor in model.state_dict().items():
        start = tensor.numpy()
        assert distance(actual.weights[name] - start, expected.weights[name] - start) < tolerance, name
        for ours, theirs in zip(actual.moments, expected.moments, strict=True):
            assert distance(ours[name], theirs[name]) < 1e-4, name
