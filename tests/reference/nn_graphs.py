"""A list of the driver's layers as a PyTorch module, and the same training in both."""

import copy
import math
from enum import IntEnum

import numpy as np
import torch
from nn_driver import Outcome, Reply, Stepper, assert_near, make_job
from torch import nn
from torch.nn import functional

# The enums of nn/layer.h and nn/graph.h.
Fit = IntEnum("Fit", "FLOOR CEIL SAME GLOBAL", start=0)
Combine = IntEnum("Combine", "SUM PRODUCT MAX MEAN ABSOLUTE_SUM SQUARE_SUM", start=0)
Loss = IntEnum("Loss", "SOFTMAX SIGMOID SQUARED", start=0)
RECURRENT = {"gru": nn.GRU, "lstm": nn.LSTM, "rnn": nn.RNN}


def windows(layer):
    """Kernel, stride and padding, each along the height and the width."""
    sides = layer, layer.get("across", layer)
    return [tuple(side.get(key, 0) for side in sides) for key in ("kernel", "stride", "padding")]


def pad_same(layer, x, value=0.0):
    kernels, strides, _ = windows(layer)
    pads = []
    for side, kernel, stride in zip(x.shape[2:], kernels, strides, strict=True):
        total = max((math.ceil(side / stride) - 1) * stride + kernel - side, 0)
        pads = [total // 2, total - total // 2, *pads]
    return functional.pad(x, pads, value=value)


def pool(layer, x):
    is_max, fit = layer["kind"] == "max_pool", layer.get("fit")
    if fit == Fit.GLOBAL:
        return (functional.adaptive_max_pool2d if is_max else functional.adaptive_avg_pool2d)(x, 1)
    kernel, stride, padding = windows(layer)
    run = functional.max_pool2d if is_max else functional.avg_pool2d
    if fit != Fit.SAME:
        return run(x, kernel, stride, padding, ceil_mode=fit == Fit.CEIL)
    if is_max:
        return run(pad_same(layer, x, -math.inf), kernel, stride)
    return run(pad_same(layer, x), kernel, stride) / run(pad_same(layer, torch.ones_like(x)), kernel, stride)


def lrn(layer, x):
    size, alpha, beta, k = (layer[key] for key in ("size", "alpha", "beta", "k"))
    if not layer.get("within"):
        return functional.local_response_norm(x, size, alpha, beta, k)
    means = functional.avg_pool2d(functional.pad(x * x, [size // 2] * 4), size, 1)
    return x / (k + alpha * means) ** beta


def reduce(layer, x):
    axes, how = [1 + axis for axis in range(3) if layer["axes"] >> axis & 1], layer["combination"]
    if how == Combine.MAX:
        return x.amax(axes, keepdim=True)
    terms = {Combine.ABSOLUTE_SUM: x.abs(), Combine.SQUARE_SUM: x * x}.get(how, x)
    return terms.mean(axes, keepdim=True) if how == Combine.MEAN else terms.sum(axes, keepdim=True)


def combine(layer, *inputs):
    stack = torch.stack(inputs)
    return [stack.sum(0), stack.prod(0), stack.max(0).values][layer["combination"]]


FUNCTIONS = {
    "relu": lambda _, x: x.relu(),
    "leaky_relu": lambda layer, x: functional.leaky_relu(x, layer["slope"]),
    "elu": lambda layer, x: functional.elu(x, layer["slope"]),
    "sigmoid": lambda _, x: x.sigmoid(),
    "tanh": lambda _, x: x.tanh(),
    "scale": lambda layer, x: x * layer["slope"],
    "max_pool": pool,
    "average_pool": pool,
    "lrn": lrn,
    "reduction": reduce,
    "elementwise": combine,
    "concat": lambda layer, *inputs: torch.cat(inputs, 1 + layer["axis"]),
    "slice": lambda layer, x: x.narrow(1 + layer["axis"], layer["first"], layer["outputs"]),
    "reshape": lambda layer, x: x.reshape(len(x), layer["channels"], layer["height"], layer["width"]),
}


def make_module(layer, shape, items):
    kind, biased = layer["kind"], not layer.get("unbiased")
    if kind == "convolution":
        return nn.Conv2d(
            shape[0], layer["outputs"], *windows(layer), groups=layer.get("groups", 1), bias=biased
        )
    if kind in ("linear", "scores"):
        return nn.Linear(math.prod(shape), layer["outputs"], biased)
    if kind == "embedding":
        return nn.Embedding(layer.get("items", items), layer["outputs"])
    if kind == "group_norm":
        module = nn.GroupNorm(layer["groups"], shape[0])
        nn.init.uniform_(module.weight, 0.5, 1.5)
        return module
    if kind == "prelu":
        module = nn.PReLU(1 if layer.get("shared") else shape[0])
        nn.init.uniform_(module.weight, -0.3, 0.6)
        return module
    if kind == "batch_norm":
        module = nn.BatchNorm2d(shape[0], layer.get("epsilon", 1e-5), layer.get("momentum", 0.1))
        module.num_batches_tracked = None
        return module
    module = RECURRENT[kind](shape[0] * shape[2], layer["outputs"], batch_first=True)
    return Recurrence(module, layer)


class Recurrence(nn.Module):
    """torch's cell, run with a second bias that may be a constant."""

    def __init__(self, cell, layer):
        super().__init__()
        self.hidden, self.layer = [cell], layer
        for name, weight in cell.named_parameters():
            if not (layer.get("one_bias") and name == "bias_hh_l0"):
                self.register_parameter(name, weight)

    def forward(self, steps):
        weights, size = dict(self.named_parameters()), self.layer["outputs"]
        constant = torch.zeros_like(self.bias_ih_l0)
        constant[size : 2 * size] = self.layer.get("forget_bias", 0)
        weights["bias_hh_l0"] = weights.get("bias_hh_l0", 0) + constant
        return torch.func.functional_call(self.hidden[0], weights, (steps,))[0]


class Twin(nn.Module):
    """Every value is rows x channels x height x width. With `steps`, rows are sessions of that many steps."""

    def __init__(self, shape, items=0, id_columns=0, steps=0):
        super().__init__()
        self.shape, self.layers = shape, []
        self.item_count, self.id_columns, self.steps = items, id_columns, steps
        self.probes = {"input": torch.zeros(2 * max(steps, 1), *shape)}

    def shape_of(self, name):
        return tuple(self.probes[name].shape[1:])

    def add(self, layer):
        """Returns the layer's name. It reads the one before, unless it names its inputs."""
        layer = {"name": f"n{len(self.layers)}", "inputs": [list(self.probes)[-1]]} | layer
        if layer["kind"] not in FUNCTIONS:
            self.add_module(
                layer["name"], make_module(layer, self.shape_of(layer["inputs"][0]), self.item_count)
            )
        ids = torch.zeros(len(self.probes["input"]), max(self.id_columns, 1), dtype=torch.long)
        self.probes[layer["name"]] = self.eval().compute(layer, self.probes, ids).detach()
        self.layers.append(layer)
        return layer["name"]

    def compute(self, layer, values, ids):
        kind, inputs = layer["kind"], [values[name] for name in layer["inputs"]]
        if kind in FUNCTIONS:
            return FUNCTIONS[kind](layer, *inputs)
        module, x = getattr(self, layer["name"]), inputs[0]
        if kind == "embedding":
            return (module(ids.clamp(min=0)) * (ids >= 0)[..., None]).reshape(len(ids), -1, 1, 1)
        if kind in ("linear", "scores"):
            return module(x.flatten(1))[..., None, None]
        if kind in RECURRENT and self.steps:
            return module(x.reshape(len(x) // self.steps, self.steps, -1)).reshape(len(x), -1, 1, 1)
        if kind in RECURRENT:
            states = module(x.transpose(1, 2).flatten(2))
            return states[:, -1, :, None, None] if layer.get("last_step") else states[:, None]
        return module(pad_same(layer, x) if layer.get("fit") == Fit.SAME else x)

    def forward(self, inputs, ids):
        values = {"input": inputs}
        for layer in self.layers:
            values[layer["name"]] = self.compute(layer, values, ids)
        return values[self.layers[-1]["name"]].flatten(1)

    def penalise(self):
        for name, weight in self.named_parameters():
            layer = next(layer for layer in self.layers if name.startswith(layer["name"] + "."))
            penalty = layer.get("bias" if "bias" in name else "weight", {})
            weight.grad += (
                penalty.get("l1", 0) * weight.detach().sign() + penalty.get("l2", 0) * weight.detach()
            )


def make_twin(shape, layers, **kind):
    torch.manual_seed(0)
    twin = Twin(shape, **kind)
    for layer in layers:
        twin.add(layer)
    return twin


def draw_batch(twin, size, objective):
    """Inputs, ids and answers, with a row for each prediction."""
    outputs = math.prod(twin.shape_of(twin.layers[-1]["name"]))
    if twin.steps:
        words = torch.randint(outputs, (size, twin.steps + 1))
        return torch.zeros(0), words[:, :-1].reshape(-1, 1), words[:, 1:].flatten()
    ids = torch.randint(-1, twin.item_count, (size, twin.id_columns))
    answers = (
        torch.rand(size, outputs) if objective.get("targets") else torch.randint(max(outputs, 2), (size,))
    )
    return torch.randn(size, *twin.shape), ids, answers


def train_ours(twin, batches, objective, optimizer, rate, where):
    path, threads = where
    job = dict(zip(("channels", "height", "width"), twin.shape, strict=True)) | objective
    job |= {"layers": twin.layers, "items": twin.item_count, "id_columns": twin.id_columns}
    outputs = math.prod(twin.shape_of(twin.layers[-1]["name"]))
    if twin.steps:
        runs = [
            torch.cat([ids.view(-1, twin.steps)[:, :1], after.view(-1, twin.steps)], 1)
            for _, ids, after in batches
        ]
        job |= make_job(runs, optimizer, rate, threads) | {"max_clicks": max(map(torch.numel, runs))}
        parts = [torch.zeros(outputs)] + [
            x for run in runs for x in (torch.full((len(run),), twin.steps + 1), run)
        ]
    else:
        job |= make_job([answers for *_, answers in batches], optimizer, rate, threads)
        parts = [part for batch in batches for part in batch]
    reply = Reply(job, twin, [part if part.is_floating_point() else part.int() for part in parts], path)
    outcome, counts = Outcome(), []
    for size in job["batches"]:
        outcome.logits.append(reply.take(np.float32, size, outputs))
        if twin.steps:
            reply.take_totals()
        totals = reply.take_totals()
        outcome.losses.append(totals["loss"])
        counts.append((totals["correct"], reply.in_top_k, reply.absolute_error))
    return reply.take_ending(outcome, len(batches)), counts


def judge(logits, answers, objective):
    """The mean loss, and the counts of right answers and of those in the top k, and the absolute error."""
    loss = objective.get("loss", Loss.SOFTMAX)
    if loss == Loss.SOFTMAX:
        top = (logits.topk(objective.get("top_k", 0)).indices == answers[:, None]).sum()
        return functional.cross_entropy(logits, answers), ((logits.argmax(1) == answers).sum(), top, 0)
    if not answers.is_floating_point():
        answers = functional.one_hot(answers, logits.shape[1]) if logits.shape[1] > 1 else answers[:, None]
    answers = answers.double()
    right = (logits.argmax(1) == answers.argmax(1)).sum() * (logits.shape[1] > 1)
    if loss == Loss.SQUARED:
        error = functional.l1_loss(logits, answers).item() * len(logits)
        return functional.mse_loss(logits, answers), (right, 0, error)
    right = ((logits > 0) == (answers > 0.5)).sum() if logits.shape[1] == 1 else right
    return functional.binary_cross_entropy_with_logits(logits, answers), (right, 0, 0)


def train_torch(twin, batches, objective, optimizer, rate):
    twin = copy.deepcopy(twin).double()
    stepper, outcome, counts = Stepper(twin, optimizer, rate), Outcome(), []
    for inputs, ids, answers in batches:
        outcome.logits.append(twin.eval()(inputs.double(), ids).detach().numpy())
        loss, counted = judge(twin.train()(inputs.double(), ids), answers, objective)
        stepper.step(loss * (twin.steps if objective.get("sums_steps") else 1), twin.penalise)
        outcome.losses.append(loss.item() * len(answers))
        counts.append([float(count) for count in counted])
    stepper.finish(outcome).weights = {name: tensor.numpy() for name, tensor in twin.state_dict().items()}
    return outcome, counts


def compare(twin, sizes, places, objective=None, optimizer=None, rate=0.0):
    """Trains in PyTorch and on each path. By default the momentum after one step is the gradient itself."""
    objective, optimizer = objective or {}, optimizer or {"name": "sgd", "momentum": 0.5}
    batches = [draw_batch(twin, size, objective) for size in sizes]
    theirs, their_counts = train_torch(twin, batches, objective, optimizer, rate)
    before = {name: tensor.numpy() for name, tensor in twin.state_dict().items()}
    for where in places:
        ours, counts = train_ours(twin, batches, objective, optimizer, rate, where)
        np.testing.assert_allclose(ours.losses, theirs.losses, 1e-5, err_msg=str(where))
        if not twin.steps:
            assert_near(
                np.concatenate(ours.logits), np.concatenate(theirs.logits), 2e-5, f"{where}: the logits"
            )
            np.testing.assert_allclose(counts, their_counts, 1e-5, err_msg=str(where))
        changes = [{name: side.weights[name] - before[name] for name in before} for side in (ours, theirs)]
        assert_tensors_near(*changes, f"{where}: the change in", 1e-6)
        assert len(ours.moments) == len(theirs.moments)
        for actual, expected in zip(ours.moments, theirs.moments, strict=True):
            start = optimizer.get("accumulator", 0)
            assert_tensors_near(
                actual, {name: value - start for name, value in expected.items()}, f"{where}: a moment of"
            )


def assert_tensors_near(actual, expected, what, rounding=0.0):
    """One that is zero in theory, as a bias's gradient before a batch norm, is held to the others' scale."""
    floor = 0.01 * max(np.abs(tensor).max() for tensor in expected.values())
    assert rounding or floor > 0, f"{what} each tensor is zero, which checks nothing"
    for name, tensor in expected.items():
        limit = 5e-5 * max(np.abs(tensor).max(), floor) + rounding
        np.testing.assert_allclose(actual[name], tensor, 0, limit, err_msg=f"{what} {name}")
