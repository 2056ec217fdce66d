"""Learning-rate schedules agree with torch.optim.lr_scheduler."""

import pytest
import torch
from nn_driver import run_driver
from torch.optim import lr_scheduler

ROUNDS = 30
CASES = {
    "constant": ({}, lambda optimizer: lr_scheduler.ConstantLR(optimizer, 1)),
    "step": ({"every": 7, "factor": 0.3}, lambda optimizer: lr_scheduler.StepLR(optimizer, 7, 0.3)),
    "exponential": ({"factor": 0.93}, lambda optimizer: lr_scheduler.ExponentialLR(optimizer, 0.93)),
    "inv": (
        {"factor": 0.2, "power": 0.75},
        lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda t: (1 + 0.2 * t) ** -0.75),
    ),
    "cosine": (
        {"length": ROUNDS - 1, "floor": 0.05},
        lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, ROUNDS - 1, 0.05),
    ),
}


def our_factors(**schedule):
    return [float(line) for line in run_driver("schedule", schedule | {"rounds": ROUNDS}).split()]


def torch_factors(make_scheduler):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    scheduler, factors = make_scheduler(optimizer), []
    for _ in range(ROUNDS):
        factors += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    return factors


@pytest.mark.parametrize("warmup", [0, 5])
@pytest.mark.parametrize("name", CASES)
def test_factors_match(name, warmup):
    settings, make_scheduler = CASES[name]
    expected = torch_factors(make_scheduler)
    if warmup:
        ramp = torch_factors(lambda optimizer: lr_scheduler.LinearLR(optimizer, 1 / warmup, 1, warmup - 1))
        expected = [factor * warmth for factor, warmth in zip(expected, ramp, strict=True)]
    assert our_factors(name=name, warmup=warmup, **settings) == pytest.approx(expected, rel=1e-12)


def test_cosine_stays_at_its_floor():
    assert our_factors(name="cosine", length=10, floor=0.2)[10:] == pytest.approx([0.2] * (ROUNDS - 10))
