"""Graphs with branches, normalisation, borrowed and frozen tensors train as in PyTorch, on every CPU path."""

import copy
from functools import cache

import numpy as np
import pytest
import torch
from nn_driver import PATHS_AND_THREADS, Dense, Outcome, Stepper, assert_near, random_batches, train_ours
from torch import nn

RELU = {"kind": "relu"}
BATCH_NORM = {"kind": "batch_norm"}
STATISTICS = ["running_mean", "running_var"]
FROZEN_NORM = BATCH_NORM | {"frozen": ["weight", "bias", *STATISTICS]}


def conv(outputs, kernel=3, stride=1, **more):
    window = {"kernel": kernel, "stride": stride, "padding": kernel // 2}
    return {"kind": "convolution", "outputs": outputs} | window | more


def linear(outputs, **more):
    return {"kind": "linear", "outputs": outputs} | more


def group_norm(groups):
    return {"kind": "group_norm", "groups": groups}


def pool(kernel, stride, padding):
    return {"kind": "max_pool", "kernel": kernel, "stride": stride, "padding": padding}


def add(one, other, kind="add"):
    return {"kind": kind, "reads": [one, other]}


def residual(norm):
    """A stem, then a block whose shortcut is the stem's output, then one whose shortcut is a convolution."""
    stem = [conv(19, unbiased=True), norm, RELU]
    first = [conv(19, unbiased=True), norm, add(5, 3), RELU]
    second = [conv(24, 1, 2, unbiased=True), norm, conv(24, 3, 2, unbiased=True, reads=[7]), norm, add(11, 9)]
    return [*stem, *first, *second, RELU, linear(5)]


# The input's shape and the layers. Node 0 is the input, and a layer reads the one before unless it says so.
CASES = {
    "batch norm": ((3, 7, 9), [conv(21, unbiased=True), BATCH_NORM, RELU, linear(6)]),
    "batch norm as logits": ((3, 2, 3), [conv(5, unbiased=True), BATCH_NORM]),
    "batch norm of the input": ((5, 4, 3), [BATCH_NORM, linear(6)]),
    "frozen batch norm": ((3, 7, 9), [conv(21), FROZEN_NORM, RELU, linear(6)]),
    "frozen statistics": ((3, 7, 9), [conv(21), BATCH_NORM | {"frozen": STATISTICS}, linear(6)]),
    "frozen weight and bias": (
        (3, 7, 9),
        [conv(21, unbiased=True), BATCH_NORM | {"frozen": ["weight", "bias"]}, linear(6)],
    ),
    "group norm": ((3, 7, 9), [conv(21), group_norm(3), RELU, linear(6)]),
    "group norm of one group": ((3, 5, 4), [conv(34), group_norm(1)]),
    "group norm by channel": ((3, 5, 4), [conv(6, unbiased=True), group_norm(6), linear(6)]),
    "group norm of a vector": ((3, 5, 4), [linear(36), group_norm(2), RELU, linear(6)]),
    "group norm of a large image": ((2, 47, 61), [conv(16), group_norm(4), linear(3)]),
    "a node added to itself": ((3, 5, 4), [conv(7), add(1, 1), RELU]),
    "three readers": ((3, 5, 4), [conv(7), RELU, add(1, 2), conv(7, reads=[1]), add(3, 4), linear(9)]),
    "two linear heads": ((3, 5, 4), [linear(33), RELU, linear(7), linear(7, reads=[2]), add(3, 4)]),
    "upsample-add": ((3, 8, 6), [conv(18), conv(18, 3, 2), add(1, 2, "upsample_add"), linear(4)]),
    "upsample-add, odd sizes": ((3, 11, 7), [conv(5), conv(5, 3, 3), add(1, 2, "upsample_add"), RELU]),
    "borrowed tensors": ((9, 6, 7), [conv(9), RELU, conv(9, borrows=1), pool(1, 2, 0), conv(9, borrows=1)]),
    "padded max-pool": ((3, 9, 8), [conv(17, unbiased=True), pool(3, 2, 1), linear(4)]),
    "padded max-pool in a chain": ((3, 9, 8), [conv(17), RELU, pool(2, 2, 1), linear(4)]),
    "residual, batch norm": ((3, 9, 11), residual(BATCH_NORM)),
    "residual, frozen batch norm": ((3, 9, 11), residual(FROZEN_NORM)),
    "residual, group norm": ((3, 9, 11), residual(group_norm(1))),
    "frozen stem": ((3, 9, 11), [conv(8, frozen=["weight", "bias"]), RELU, conv(8), add(2, 3), linear(4)]),
    "frozen in a chain": (
        (1, 12, 12),
        [conv(8), RELU, pool(2, 2, 0), linear(20, frozen=["weight"]), RELU, linear(4, frozen=["bias"])],
    ),
}
OPTIMIZERS = {
    "fused": {"name": "sgd", "momentum": 0.9, "weight_decay": 0.01},
    "clipped": {"name": "sgd", "momentum": 0.9, "weight_decay": 0.01, "clip": 0.5},
}
RATE, SIZES = 0.002, [4, 1, 3]

# Three steps compound the rounding of each, and normalising divides it by a deviation.
TOLERANCE = 5e-5


class Add(nn.Module):
    def forward(self, one, other):
        return one + nn.functional.interpolate(other, one.shape[2:], mode="nearest")


class Linear(Dense):
    def forward(self, inputs):
        return super().forward(inputs)[..., None, None]


def make_module(layer, inputs):
    channels, window = inputs.shape[1], [layer.get(key) for key in ("kernel", "stride", "padding")]
    makers = {
        "convolution": lambda: nn.Conv2d(channels, layer["outputs"], *window, bias=not layer.get("unbiased")),
        "linear": lambda: Linear(inputs[0].numel(), layer["outputs"]),
        "batch_norm": lambda: nn.BatchNorm2d(channels),
        "group_norm": lambda: nn.GroupNorm(layer["groups"], channels),
        "max_pool": lambda: nn.MaxPool2d(*window),
        "relu": nn.ReLU,
        "add": Add,
        "upsample_add": Add,
    }
    module = makers[layer["kind"]]()
    if layer["kind"].endswith("norm"):
        module.num_batches_tracked = None
        for values in module.state_dict().values():
            values += torch.rand_like(values) - 0.5
    for name in layer.get("frozen", []):
        getattr(module, name).requires_grad_(False)
    return module


class Graph(nn.Module):
    def __init__(self, shape, layers):
        super().__init__()
        self.layers = [{"reads": [index]} | layer for index, layer in enumerate(layers)]
        self.names = ["input"] + [f"n{index + 1}" for index in range(len(layers))]
        values = [torch.zeros(1, *shape)]
        for index, layer in enumerate(self.layers, 1):
            if "borrows" not in layer:
                self.add_module(self.names[index], make_module(layer, values[layer["reads"][0]]).eval())
            values.append(self.compute(index, values))

    def compute(self, index, values):
        layer = self.layers[index - 1]
        module = self.get_submodule(self.names[layer.get("borrows", index)])
        return module(*(values[read] for read in layer["reads"]))

    def forward(self, inputs):
        values = [inputs]
        for index in range(1, len(self.names)):
            values.append(self.compute(index, values))
        return values[-1].flatten(1)

    def frozen(self):
        named = zip(self.names[1:], self.layers, strict=True)
        return [f"{name}.{tensor}" for name, layer in named for tensor in layer.get("frozen", [])]

    def structure(self):
        layers = [
            layer | {"name": name, "inputs": [self.names[read] for read in layer["reads"]]}
            for name, layer in zip(self.names[1:], self.layers, strict=True)
        ]
        return {"layers": layers, "frozen": self.frozen()}


def train_torch(model, batches, optimizer):
    """The logits before each step are those of evaluation, as the driver's are."""
    model = copy.deepcopy(model).double()
    stepper, outcome = Stepper(model, optimizer, RATE), Outcome()
    for inputs, labels in batches:
        outcome.logits.append(model.eval()(inputs.double()).detach().numpy())
        for name, module in model.named_children():
            module.train(f"{name}.running_mean" not in model.frozen())
        loss = nn.functional.cross_entropy(model(inputs.double()), labels)
        stepper.step(loss)
        outcome.losses.append(loss.item() * len(labels))
    outcome.weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    outcome.moments = [
        {name: stepper.rule.state[w]["momentum_buffer"].numpy() for name, w in trained.items()}
    ]
    return outcome


@cache
def prepare(case, optimizer):
    shape, layers = CASES[case]
    torch.manual_seed(0)
    model = Graph(shape, layers)
    batches = random_batches(SIZES, shape, model(torch.zeros(1, *shape)).numel())
    return model, batches, train_torch(model, batches, OPTIMIZERS[optimizer])


@pytest.mark.parametrize(("path", "threads"), PATHS_AND_THREADS)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("case", CASES)
def test_outputs_gradients_and_statistics_match(case, optimizer, path, threads):
    model, batches, expected = prepare(case, optimizer)
    actual = train_ours(model.structure(), model, batches, OPTIMIZERS[optimizer], RATE, path, threads)
    for step, logits in enumerate(expected.logits):
        assert_near(actual.logits[step], logits, TOLERANCE, f"the output before step {step + 1}")
    assert actual.losses == pytest.approx(expected.losses, rel=TOLERANCE)
    for name, weights in expected.weights.items():
        assert_near(actual.weights[name], weights, 1e-6, name)
        if name in expected.moments[0]:
            assert_near(actual.moments[0][name], expected.moments[0][name], TOLERANCE, f"{name}'s momentum")
        else:
            assert not actual.moments[0][name].any()
    for name in model.frozen():
        assert np.array_equal(actual.weights[name], model.state_dict()[name].numpy())


@pytest.mark.parametrize(("path", "threads"), PATHS_AND_THREADS)
@pytest.mark.parametrize("norm", [BATCH_NORM, group_norm(2)], ids=["batch", "group"])
def test_a_large_mean_does_not_spoil_the_variance(norm, path, threads):
    """At 1,000 times the deviation, a float32 sum of squares would keep no digit of it."""
    torch.manual_seed(0)
    model = Graph((4, 30, 30), [norm, linear(3)])
    batches = [(inputs + 1000, labels) for inputs, labels in random_batches([2], (4, 30, 30), 3)]
    actual = train_ours(model.structure(), model, batches, OPTIMIZERS["fused"], RATE, path, threads)
    assert actual.losses == pytest.approx(train_torch(model, batches, OPTIMIZERS["fused"]).losses, rel=1e-4)
