"""GRU4Rec's scores, loss, ranks, gradients and updates agree with PyTorch, on every CPU path."""

from functools import cache

import pytest
import torch
from nn_driver import PATHS_AND_THREADS, assert_near, distance
from nn_sessions import UNKNOWN, Case, train_ours, train_torch

RAGGED = [4, 2, 9, 2, 3, 17, 5, 2, 3, 6]
SMALL = {"embedding": 19, "hidden": 19}

# With a rate of zero, SGD's momentum after one step is the gradient itself.
GRADIENT = ({"name": "sgd", "momentum": 0.9}, 0)

# The items, the sessions' lengths, and the rest of a Case.
PASSES = {
    "default sizes": (331, RAGGED * 3, {}),
    "one target": (23, [2], {"embedding": 1, "hidden": 3}),
    "whole vectors": (192, [5] * 16, {"embedding": 32, "hidden": 64}),
    "sizes that differ": (97, RAGGED, {"embedding": 7, "hidden": 45}),
    "a long session": (150, [3, 700, 2, 40], SMALL),
    "many sessions, tied": (1100, RAGGED * 14, SMALL | {"tied": 1}),
    "three layers": (60, RAGGED, {"embedding": 21, "hidden": 13, "layers": 3}),
    "unknown items": (60, RAGGED, SMALL | {"unknown": 0.3}),
    "dropout": (60, RAGGED, {"embedding": 21, "hidden": 13, "layers": 2, "dropout": 0.25}),
    "sampled": (500, RAGGED * 2, {"embedding": 9, "hidden": 37, "negatives": 50}),
    "one negative": (500, RAGGED, SMALL | {"negatives": 1}),
    "all at once": (700, RAGGED * 14, SMALL | {"tied": 1, "negatives": 300, "dropout": 0.5, "unknown": 0.1}),
}


@cache
def prepare_pass(name):
    items, lengths, options = PASSES[name]
    case = Case(items, [lengths], **options)
    return case, train_torch(case, *GRADIENT)


def assert_same_outputs(actual, expected, tolerance):
    assert actual.losses == pytest.approx(expected.losses, rel=1e-5)
    for ours, theirs in zip(actual.evaluations, expected.evaluations, strict=True):
        assert ours == pytest.approx(theirs, rel=1e-5)
    assert_near(actual.logits[-1], expected.logits[-1], tolerance, "the prediction")


def assert_same_pass(actual, expected):
    assert_same_outputs(actual, expected, 2e-6)
    for name, gradient in expected.moments[0].items():
        if gradient.any():
            assert_near(actual.moments[0][name], gradient, 1e-5, f"the gradient of {name}")
        else:
            assert name == "gru.weight_hh_l0" and not actual.moments[0][name].any()


@pytest.mark.parametrize(("path", "threads"), PATHS_AND_THREADS)
@pytest.mark.parametrize("name", PASSES)
def test_outputs_and_gradients_match(name, path, threads):
    case, expected = prepare_pass(name)
    assert_same_pass(train_ours(case, *GRADIENT, path, threads), expected)


def test_the_documented_module_gives_our_scores():
    case, _ = prepare_pass("three layers")
    expected = torch.stack([case.model(session)[-1] for session in case.batches[0]]).detach().numpy()
    assert_near(train_ours(case, *GRADIENT, "", 1).logits[0], expected, 2e-6, "the prediction")


@pytest.mark.parametrize(("path", "threads"), PATHS_AND_THREADS)
def test_drawing_every_item_gives_the_full_softmax(path, threads):
    items, lengths, options = PASSES["unknown items"]
    case = Case(items, [lengths], **options, negatives=2 * items)
    assert_same_pass(train_ours(case, *GRADIENT, path, threads), prepare_pass("unknown items")[1])


ADAGRAD = {"name": "adagrad", "epsilon": 1e-6}
ADAM = {"name": "adam", "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-6}

# The settings, the rate, and whether leaving out untouched rows differs from torch.optim.
OPTIMIZERS = {
    "sgd": ({"name": "sgd"}, 0.5, False),
    "adagrad": (ADAGRAD, 0.05, False),
    "adagrad, clip, multipliers": (ADAGRAD | {"clip": 0.2, "multipliers": [3, 0.5, 0, 1, 2]}, 0.05, False),
    "momentum, decay, multipliers": (
        {"name": "sgd", "momentum": 0.9, "weight_decay": 0.01, "multipliers": [0.5, 2, 1]},
        0.1,
        True,
    ),
    "adam": (ADAM, 0.01, True),
    "adam, decay, clip": (ADAM | {"weight_decay": 0.01, "clip": 0.2}, 0.01, True),
}
MODELS = {
    "full": {"embedding": 11, "hidden": 20},
    "full, tied": SMALL | {"tied": 1, "dropout": 0.25},
    "sampled": {"embedding": 11, "hidden": 20, "negatives": 30, "layers": 2},
    "sampled, tied": SMALL | {"tied": 1, "negatives": 30},
}

# The fourth batch loses its targets, and so takes no step. The sixth has more than the scores take at once.
STEPS = [RAGGED, [2], [3, 8], [2, 4], RAGGED, RAGGED * 14, [5, 5, 5], [2, 30], [4, 3], RAGGED, [6, 2]]


@cache
def prepare_steps(model, optimizer):
    case = Case(210, STEPS, unknown=0.05, **MODELS[model])
    for session in case.batches[3]:
        session[1:] = UNKNOWN
    settings, rate, lazy = OPTIMIZERS[optimizer]
    return case, settings, rate, train_torch(case, settings, rate, lazy)


@pytest.mark.parametrize(("path", "threads"), PATHS_AND_THREADS)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("model", MODELS)
def test_ten_steps_match(model, optimizer, path, threads):
    case, settings, rate, expected = prepare_steps(model, optimizer)
    actual = train_ours(case, settings, rate, path, threads)
    assert_same_outputs(actual, expected, 1e-4)
    for name, tensor in case.model.state_dict().items():
        ours, theirs = actual.weights[name] - tensor.numpy(), expected.weights[name] - tensor.numpy()
        assert distance(ours, theirs) < 1e-4 if theirs.any() else not ours.any(), name
        for ours, theirs in zip(actual.moments, expected.moments, strict=True):
            assert distance(ours[name], theirs[name]) < 1e-4, name


@pytest.mark.parametrize(("path", "threads"), PATHS_AND_THREADS)
@pytest.mark.parametrize("negatives", [0, 40])
def test_scores_far_apart_give_a_finite_loss(negatives, path, threads):
    case = Case(300, [RAGGED], **SMALL, negatives=negatives)
    case.model.output.bias.data[::7] += 120
    case.model.output.bias.data[1::7] -= 120
    actual, expected = train_ours(case, *GRADIENT, path, threads), train_torch(case, *GRADIENT)
    assert_same_outputs(actual, expected, 2e-6)

    # A float32 score of 120 is good to 4e-6, and the odds inherit that as a relative error.
    for name, gradient in expected.moments[0].items():
        assert_near(actual.moments[0][name], gradient, 5e-5, f"the gradient of {name}")
