"""DP-SGD's steps agree with Opacus, and for the layers that it lacks with autograd on single examples."""

import copy
import math
import random

import numpy as np
import pytest
import torch
from nn_driver import Outcome, Reply, Stepper, make_job
from nn_graphs import Loss, assert_tensors_near, draw_batch, judge, make_twin
from nn_sessions import SEED, UNKNOWN, Case, SplitMix, draw_mask, run_stack
from opacus import GradSampleModule
from opacus.layers import DPGRU, DPLSTM, DPRNN
from opacus.optimizers import DPOptimizer
from test_nn_layers import STACKS, conv, layer, linear, places, random_twin, window
from torch import nn
from torch.nn import functional

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook")

KEEP_GRADIENT = {"name": "sgd", "momentum": 0.5}  # whose moment after one step is the gradient
RELU, HALVE = layer("relu"), layer("max_pool", **window(2, 2))


def describe(twin, objective=None):
    job = dict(zip(("channels", "height", "width"), twin.shape, strict=True)) | (objective or {})
    return job | {"layers": twin.layers, "items": twin.item_count, "id_columns": twin.id_columns}


def as_sessions(sessions):
    return torch.tensor([len(session) for session in sessions]), torch.cat(list(sessions))


def train_ours(job, model, outputs, steps, clip, where, optimizer=KEEP_GRADIENT, rate=0.0):
    """Each step is its parts and its noise. A part is the tensors that the driver reads, in its order."""
    parts = [part for own, _ in steps for part in own]
    job = job | make_job([part[0] for part in parts], optimizer, rate, where[1])
    job |= {"max_norm": clip, "parts": len(steps[0][0]), "expected": 1, "seed": SEED}
    given = [torch.zeros(outputs)] if job.get("max_clicks") else []
    for own, noise in steps:
        given += [x for part in own for x in part]
        given += noise or [torch.zeros_like(weight) for weight in model.state_dict().values()]
    reply = Reply(job, model, [x if x.is_floating_point() else x.int() for x in given], where[0])
    for size in job["batches"]:
        reply.take(np.float32, size, outputs)
        if job.get("max_clicks"):
            reply.take_totals()
        assert not any(reply.take_totals().values()), "a training loss has no noise"
    return reply.take_ending(Outcome(), len(steps))


def assert_sum(job, model, outputs, parts, clip, expected):
    for where in places():
        [ours] = train_ours(job, model, outputs, [(parts, None)], clip, where).moments
        assert_tensors_near(ours, {name: expected[name].numpy() for name in ours if name in expected}, where)
        assert not any(ours[name].any() for name in ours if name not in expected)


def split(batch, first):
    return [tuple(x[:first] for x in batch), tuple(x[first:] for x in batch)]


def middle(norms):
    """A clip that some examples pass and others do not."""
    assert min(norms) < max(norms)
    return float(min(norms) + np.median([float(norm) for norm in norms]) + max(norms)) / 3


def sum_by_opacus(model, find_losses):
    """The clip that it chose, and the sum of the clipped gradients."""
    wrapped = GradSampleModule(model.double().train(), loss_reduction="sum")
    find_losses(wrapped).sum().backward()
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    clip = middle(torch.cat([weight.grad_sample.flatten(1) for weight in weights.values()], 1).norm(dim=1))
    rule = torch.optim.SGD(weights.values(), lr=0)
    DPOptimizer(
        rule, noise_multiplier=0, max_grad_norm=clip, expected_batch_size=1, loss_reduction="sum"
    ).step()
    return clip, {
        name: weight.grad for name, weight in model.state_dict(keep_vars=True).items() if weight.requires_grad
    }


def group_norm(groups):
    return layer("group_norm", groups=groups)


# Shape, layers, and what else make_twin takes. Between them the head of clipping.h is none, part and all.
FOR_OPACUS = {
    "lenet": ((1, 28, 28), [conv(20, 5), RELU, HALVE, conv(50, 5), RELU, HALVE, linear(10)], {}),
    "wide head": ((1, 12, 12), [conv(5, 3), RELU, HALVE, linear(90), RELU, linear(10)], {}),
    "dense": ((3, 5, 7), [linear(33), RELU, linear(18, unbiased=True), layer("tanh"), linear(10)], {}),
    "group norm": (
        (3, 9, 8),
        [
            conv(12, 3, 1, 1),
            group_norm(3),
            RELU,
            conv(18, 3, 2, groups=2),
            group_norm(2),
            linear(21),
            RELU,
            linear(10),
        ],
        {},
    ),
    "prelu": ((19, 1, 1), [linear(23), layer("prelu"), linear(10)], {}),
    "table": (
        (6, 1, 1),
        [
            layer("embedding", outputs=5),
            layer("concat", inputs=["input", "n0"], axis=0),
            linear(20),
            RELU,
            linear(10),
        ],
        {"items": 11, "id_columns": 7},
    ),
}


@pytest.mark.parametrize(
    ("name", "frozen"),
    [(name, []) for name in FOR_OPACUS]
    + [
        ("wide head", ["n0.weight", "n0.bias"]),
        ("dense", ["n0.weight", "n4.bias"]),
        ("lenet", ["n3.weight"]),
    ],
)
def test_a_classifier_agrees_with_opacus(name, frozen):
    shape, layers, kind = FOR_OPACUS[name]
    twin = make_twin(shape, layers, **kind)
    inputs, ids, labels = batch = draw_batch(twin, 13, {})
    theirs = copy.deepcopy(twin)
    for tensor in frozen:
        theirs.get_parameter(tensor).requires_grad = False
    clip, expected = sum_by_opacus(
        theirs, lambda model: functional.cross_entropy(model(inputs.double(), ids), labels, reduction="none")
    )
    assert_sum(describe(twin) | {"frozen": frozen}, twin, 10, split(batch, 9), clip, expected)


class Recommender(nn.Module):
    def __init__(self, cell, items):
        super().__init__()
        self.n0 = nn.Embedding(items, 11)
        self.n1 = cell(11, 17, batch_first=True)
        self.n2 = nn.Linear(17, items)

    def forward(self, clicks):
        return self.n2(self.n1(self.n0(clicks))[0])


@pytest.mark.parametrize(("kind", "cell"), [("gru", DPGRU), ("lstm", DPLSTM), ("rnn", DPRNN)])
def test_a_session_is_one_example_as_in_opacus(kind, cell):
    layers = [layer("embedding", items=23, outputs=11), layer(kind, outputs=17), layer("scores", outputs=23)]
    twin, theirs = make_twin((1, 1, 1), layers, steps=1), Recommender(cell, 23)
    theirs.load_state_dict(twin.state_dict(), strict=False)  # its cells hold each weight under two names
    sessions = [torch.randint(23, (length,)) for length in (2, 9, 4, 31, 2, 7)]
    padded = nn.utils.rnn.pad_sequence(sessions, batch_first=True, padding_value=UNKNOWN)

    def find_losses(model):
        scores, targets = model(padded[:, :-1].clamp(min=0)).transpose(1, 2), padded[:, 1:]
        losses = functional.cross_entropy(scores, targets, ignore_index=UNKNOWN, reduction="none")
        return losses.sum(1) / (targets != UNKNOWN).sum(1)

    parts = [as_sessions(sessions[:4]), as_sessions(sessions[4:])]
    assert_sum(describe(twin) | {"max_clicks": 50}, twin, 23, parts, *sum_by_opacus(theirs, find_losses))


def sum_by_definition(model, losses, clip=None):
    weights = dict(model.named_parameters())
    gradients = [torch.autograd.grad(loss, list(weights.values()), materialize_grads=True) for loss in losses]
    norms = [torch.cat([part.flatten() for part in gradient]).norm() for gradient in gradients]
    clip = clip or middle(norms)
    scaled = [
        [part / max(norm / clip, 1) for part in one] for one, norm in zip(gradients, norms, strict=True)
    ]
    return clip, {name: sum(parts) for name, *parts in zip(weights, *scaled, strict=True)}


def losses_of_rows(twin, batch, objective):
    inputs, ids, answers = batch
    rows = [slice(row, row + 1) for row in range(len(answers))]
    return [judge(twin(inputs[row].double(), ids[row]), answers[row], objective)[0] for row in rows]


def count_outputs(twin):
    return math.prod(twin.shape_of(twin.layers[-1]["name"]))


def compare_by_definition(twin, objective, spoil=None):
    batch, theirs = draw_batch(twin, 8, objective), copy.deepcopy(twin).double()
    losses = losses_of_rows(theirs, batch, objective)
    if spoil is not None:
        batch[0][2] = batch[0][5] = spoil
        del losses[5], losses[2]
    expected = sum_by_definition(theirs, losses)
    assert_sum(describe(twin, objective), twin, count_outputs(twin), split(batch, 6), *expected)


@pytest.mark.parametrize("seed", range(25))
def test_a_random_graph_with_branches(seed):
    draw = random.Random(seed)
    twins = (random_twin(draw.randrange(1 << 30)) for _ in range(100))
    twin = next(twin for twin in twins if all(one["kind"] != "batch_norm" for one in twin.layers))
    compare_by_definition(twin, {})


@pytest.mark.parametrize("name", ["wide head", "dense", "lenet", "table"])
@pytest.mark.parametrize("loss", [Loss.SIGMOID, Loss.SQUARED])
def test_losses_with_targets(name, loss):
    shape, layers, kind = FOR_OPACUS[name]
    compare_by_definition(make_twin(shape, layers, **kind), {"loss": loss, "targets": True})


@pytest.mark.parametrize("name", [*FOR_OPACUS, *STACKS])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_an_example_that_is_not_finite_adds_nothing_and_spoils_no_other(name, value):
    shape, layers, kind = FOR_OPACUS.get(name) or ((1, 5, 9), [*STACKS[name], linear(10)], {})
    compare_by_definition(make_twin(shape, layers, **kind), {}, value)


@pytest.mark.parametrize("name", FOR_OPACUS)
@pytest.mark.parametrize("size", [1e-30, 1e6, 1e18, 1e36])
def test_no_example_moves_the_sum_past_the_clip(name, size):
    shape, layers, kind = FOR_OPACUS[name]
    twin = make_twin(shape, layers, **kind)
    inputs, ids, labels = draw_batch(twin, 7, {})
    inputs[3] *= size
    others = [0, 1, 2, 4, 5, 6]
    for where in places():
        sums = [
            train_ours(describe(twin), twin, 10, [([batch], None)], 0.01, where).moments[0]
            for batch in ((inputs, ids, labels), (inputs[others], ids[others], labels[others]))
        ]
        assert math.hypot(*(np.linalg.norm(sums[0][key] - sums[1][key]) for key in sums[0])) <= 0.010001


@pytest.mark.parametrize("tied", [0, 1])
def test_sessions_with_tied_scores_dropout_and_unknown_items(tied):
    options = {"embedding": 19, "hidden": 19, "layers": 2, "tied": tied, "dropout": 0.25}
    case = Case(130, [[3, 2, 40, 6, 2, 11]], unknown=0.15, **options)
    [sessions], theirs, keys, losses = case.batches, copy.deepcopy(case.model).double(), SplitMix(SEED), []
    sessions[1][1] = UNKNOWN  # which leaves it no target
    for session in sessions:
        key, steps, known = keys.next(), [len(session) - 1], session[1:] != UNKNOWN

        def drop(values, level, key=key, steps=steps):
            return values * draw_mask(key, 2 + 2 * level, steps, 19, 0.25)

        if known.any():
            scores = theirs.scores(run_stack(theirs, [session[:-1]], drop)[0])
            losses.append(functional.cross_entropy(scores[known], session[1:][known]))
    job = {"model": "gru4rec", "classes": 130, "options": options, "max_clicks": 64}
    assert_sum(job, case.model, 130, [as_sessions(sessions)], *sum_by_definition(theirs, losses))


def test_the_head_and_the_trunk_see_the_same_dropout():
    dropout = {"kind": "dropout", "fraction": 0.5}
    twin = make_twin((9, 1, 1), [linear(20), layer("prelu"), linear(10)])
    first, *rest = twin.layers
    job = describe(twin) | {"layers": [first, dropout | {"name": "d"}, rest[0] | {"inputs": ["d"]}, rest[1]]}
    (inputs, _, labels), theirs = (batch := draw_batch(twin, 8, {})), copy.deepcopy(twin).double()
    masks = draw_mask(SplitMix(SEED).next(), 2, [1] * 8, 20, 0.5)[0]
    logits = [
        theirs.n2(theirs.n1(theirs.n0(x.double().view(1, -1)) * mask))
        for x, mask in zip(inputs, masks, strict=True)
    ]
    losses = [functional.cross_entropy(row[0], label) for row, label in zip(logits, labels, strict=True)]
    assert_sum(job, twin, 10, [batch], *sum_by_definition(theirs, losses))


@pytest.mark.parametrize("name", ["wide head", "group norm", "table"])
@pytest.mark.parametrize(
    "optimizer",
    [
        {"name": "sgd", "clip": 1, "weight_decay": 0.1},
        {"name": "adam", "beta1": 0.9, "beta2": 0.99, "epsilon": 0.1},
    ],
    ids=["sgd", "adam"],
)
def test_every_weight_takes_its_noise_before_the_optimiser(name, optimizer):
    shape, layers, kind = FOR_OPACUS[name]
    twin = make_twin(shape, layers, **kind | ({"items": 500} if kind else {}))
    theirs = copy.deepcopy(twin).double()
    stepper, steps = Stepper(theirs, optimizer, 0.05), []
    for _ in range(3):
        batch, noise = (
            draw_batch(twin, 5, {}),
            [0.1 * torch.randn_like(weight) for weight in twin.parameters()],
        )
        sums = sum_by_definition(theirs, losses_of_rows(theirs, batch, {}), 0.7)[1].values()
        triples = zip(theirs.parameters(), sums, noise, strict=True)
        stepper.step(sum((weight * (total + added)).sum() for weight, total, added in triples))
        steps.append((split(batch, 2), noise))
    before = {name: tensor.numpy() for name, tensor in twin.state_dict().items()}
    expected = {name: weight - before[name] for name, weight in stepper.finish(Outcome()).weights.items()}
    for where in places():
        ours = train_ours(describe(twin), twin, 10, steps, 0.7, where, optimizer, 0.05).weights
        assert_tensors_near({name: ours[name] - before[name] for name in ours}, expected, where, 1e-6)
