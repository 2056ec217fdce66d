"""Each operation's forward and backward pass agrees with PyTorch, on every CPU path.

A graph's last output serves as logits whatever its shape. The gradient of an operation's input shows in that
of the layer before it. With a rate of zero, SGD's momentum after one step is the gradient itself.
"""

from functools import cache

import pytest
import torch
from nn_driver import PATHS_AND_THREADS, Dense, assert_near, named, random_batches, train_ours, train_torch
from torch import nn

# A float32 sum of a few thousand terms is good to a few parts in ten million. Winograd's transforms add
# terms up to 25 times the size of their result, and gradients inherit the error of the logits.
FORWARD, BACKWARD = 1e-5, 2e-5
RELU = {"kind": "relu"}


def conv(outputs, kernel, padding=0, stride=1):
    return {"kind": "convolution", "outputs": outputs, "kernel": kernel, "stride": stride, "padding": padding}


def pool(kernel, stride):
    return {"kind": "max_pool", "kernel": kernel, "stride": stride}


def linear(outputs):
    return {"kind": "linear", "outputs": outputs}


def pooled(outputs, kernel, padding=0):
    return [conv(outputs, kernel, padding), RELU, pool(2, 2)]


# The input's shape, the batch size, and the layers.
CASES = {
    "loss of two classes": ((3, 1, 1), 1, [linear(2)]),
    "loss of many classes": ((3, 1, 1), 7, [linear(1001)]),
    "linear": ((2, 3, 5), 3, [linear(17), linear(5)]),
    "linear of one input": ((1, 1, 1), 4, [linear(1), linear(3)]),
    "linear over several blocks": ((1, 1, 1801), 23, [linear(1100), linear(131)]),
    "linear with relu": ((1, 9, 31), 11, [linear(203), RELU, linear(77), RELU]),
    "linear with relu, one sample": ((1, 28, 28), 1, [linear(200), RELU, linear(10)]),
    "relu": ((2, 5, 3), 3, [conv(3, 1), RELU]),
    "relu before any weights": ((2, 5, 3), 3, [RELU, linear(4)]),
    "max-pool with a remainder": ((2, 7, 9), 3, [conv(3, 1), pool(2, 2)]),
    "max-pool with overlap": ((2, 8, 7), 2, [conv(5, 1), pool(3, 2)]),
    "convolution": ((3, 9, 12), 3, [conv(5, 3, 1), conv(7, 5, 2)]),
    "convolution with stride": ((2, 13, 10), 2, [conv(19, 2), conv(6, 3, 1, 2)]),
    "convolution of many channels": ((16, 12, 12), 5, [conv(32, 3, 1), conv(40, 3)]),
    "pooled, one channel": ((1, 28, 28), 5, pooled(32, 5, 2)),
    "pooled, colour, odd size": ((3, 11, 14), 3, pooled(7, 3, 1) + pooled(33, 2)),
    "pooled, 1x1": ((2, 6, 6), 2, [conv(5, 1), *pooled(3, 1)]),
    "pooled, 7x7": ((2, 15, 13), 3, [conv(9, 1), *pooled(18, 7, 3)]),
    "pooled, 5x5 of one channel": ((2, 12, 10), 3, [conv(1, 1), *pooled(20, 5, 1)]),
    "pooled, 5x5 of few channels": ((2, 12, 10), 3, [conv(7, 1), *pooled(20, 5, 1)]),
    "winograd": ((2, 14, 14), 3, [conv(32, 1), *pooled(64, 5, 2)]),
    "winograd, odd sizes": ((2, 21, 19), 3, [conv(21, 1), *pooled(83, 5, 1)]),
    "winograd, one window": ((2, 6, 7), 1, [conv(8, 1), *pooled(3, 5)]),
}
OPTIMIZER = {"name": "sgd", "momentum": 0.9}


def torch_layer(layer, inputs):
    if layer["kind"] == "convolution":
        return nn.Conv2d(
            inputs.shape[1], layer["outputs"], layer["kernel"], layer["stride"], layer["padding"]
        )
    if layer["kind"] == "max_pool":
        return nn.MaxPool2d(layer["kernel"], layer["stride"])
    return Dense(inputs.numel(), layer["outputs"]) if layer["kind"] == "linear" else nn.ReLU()


def assemble(shape, layers):
    """Returns the layers for the driver, the same in PyTorch, and the number of outputs."""
    modules, values = {}, torch.zeros(1, *shape)
    for index, layer in enumerate(layers):
        modules[f"layer{index}"] = module = torch_layer(layer, values)
        values = module(values)
    structure = {"layers": [layer | {"name": name} for name, layer in zip(modules, layers, strict=True)]}
    return structure, named(**modules), values.numel()


@cache
def prepare(case):
    shape, batch, layers = CASES[case]
    torch.manual_seed(0)
    structure, model, classes = assemble(shape, layers)
    batches = random_batches([batch], shape, classes)
    return structure, model, batches, train_torch(model, batches, OPTIMIZER, 0)


def assert_same_pass(actual, expected):
    assert_near(actual.logits[0], expected.logits[0], FORWARD, "the output")
    assert actual.losses == pytest.approx(expected.losses, rel=FORWARD)
    for name, gradient in expected.moments[0].items():
        assert_near(actual.moments[0][name], gradient, BACKWARD, f"the gradient of {name}")


@pytest.mark.parametrize(("path", "threads"), PATHS_AND_THREADS)
@pytest.mark.parametrize("case", CASES)
def test_outputs_and_gradients_match(case, path, threads):
    structure, model, batches, expected = prepare(case)
    actual = train_ours(structure, model, batches, OPTIMIZER, 0, path, threads)
    assert_same_pass(actual, expected)
    assert actual.correct == expected.correct


@pytest.mark.parametrize(("path", "threads"), PATHS_AND_THREADS)
def test_the_first_of_equal_values_wins_a_pool(path, threads):
    """Small whole numbers make the sums exact, so many differing patches tie."""
    torch.manual_seed(0)
    structure, model, classes = assemble((1, 12, 12), pooled(6, 3))
    model.load_state_dict({name: torch.randint_like(w, -1, 2) for name, w in model.state_dict().items()})
    batches = [(inputs.sign(), labels) for inputs, labels in random_batches([4], (1, 12, 12), classes)]
    actual = train_ours(structure, model, batches, OPTIMIZER, 0, path, threads)
    assert_same_pass(actual, train_torch(model, batches, OPTIMIZER, 0))


@pytest.mark.parametrize(("path", "threads"), PATHS_AND_THREADS)
def test_huge_logits_give_a_finite_loss(path, threads):
    torch.manual_seed(0)
    structure, model, classes = assemble((8, 1, 1), [linear(5)])
    batches = [(inputs * 1e4, labels) for inputs, labels in random_batches([6], (8, 1, 1), classes)]
    actual = train_ours(structure, model, batches, OPTIMIZER, 0, path, threads)
    assert_same_pass(actual, train_torch(model, batches, OPTIMIZER, 0))
