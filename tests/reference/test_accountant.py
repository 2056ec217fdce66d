"""The accountant against Google's dp-accounting: never below its tight figure, and near its Rényi one."""

import itertools
import os
import subprocess
from pathlib import Path

import dp_accounting
import numpy as np
import pytest
from dp_accounting.pld import PLDAccountant
from dp_accounting.rdp import RdpAccountant
from scipy.integrate import quad
from scipy.optimize import minimize_scalar

BUILD = Path(os.environ.get("FL_BUILD") or Path(__file__).resolve().parents[2] / "build").resolve()

RATES = [1e-4, 1e-3, 256 / 60000, 0.02, 0.1, 0.5, 1]
NOISES = [0.5, 0.8, 1.1, 2, 5, 20]
STEPS = [1, 10, 300, 10_000]


def ask(rows):
    text = "".join(" ".join(map(repr, row)) + "\n" for row in rows)
    output = subprocess.check_output([BUILD / "tests/reference/accountant_driver"], input=text, text=True)
    return [float(word) for word in output.split()]


def reference(accountant, delta, *spent):
    for rate, noise, steps in spent:
        gaussian = dp_accounting.GaussianDpEvent(noise)
        accountant.compose(
            dp_accounting.PoissonSampledDpEvent(rate, gaussian) if rate < 1 else gaussian, steps
        )
    return accountant.get_epsilon(delta)


def tight_bounds(delta, case):
    """Each is above the true epsilon. The first, the default, rounds each step's loss up to 1e-4, and so can
    pass even the Rényi bound when there are many steps of far less."""
    for interval in (1e-4, 1e-6):
        yield reference(PLDAccountant(value_discretization_interval=interval), delta, case)


def assert_between_the_references(grid, delta, most):
    for case, ours in zip(grid, ask([(delta, 0, *case) for case in grid]), strict=True):
        assert ours <= 1.02 * reference(RdpAccountant(), delta, case), case
        if ours < most:  # the tight accountant's cost follows epsilon
            assert any(ours >= tight for tight in tight_bounds(delta, case)), case


def test_epsilon_lies_between_the_references():
    assert_between_the_references(list(itertools.product(RATES, NOISES, STEPS))[::7], 1e-5, 10)


@pytest.mark.parametrize(("delta", "rate", "noise"), [(1e-3, 1e-4, 5), (1e-5, 1e-4, 20), (1e-8, 1e-3, 20)])
def test_many_tiny_steps_lie_between_the_references(delta, rate, noise):
    assert_between_the_references([(rate, noise, 10_000)], delta, 10)


@pytest.mark.slow
@pytest.mark.parametrize("delta", [1e-3, 1e-5, 1e-8])
def test_epsilon_lies_between_the_references_on_the_whole_grid(delta):
    assert_between_the_references(list(itertools.product(RATES, NOISES, STEPS)), delta, 100)


@pytest.mark.parametrize("case", [(0.01, 1.1, 1000), (0.3, 0.4, 50), (1e-3, 0.7, 10**6), (0.9, 3, 2)])
def test_epsilon_is_the_least_bound_over_all_orders(case):
    """The same formula, by SciPy's adaptive integration and search."""
    rate, noise, steps = case

    def bound(order):
        def integrand(z):
            ratio = np.logaddexp(np.log1p(-rate), np.log(rate) + (z - 0.5) / noise**2)
            return np.exp(order * ratio - z * z / (2 * noise**2)) / (noise * np.sqrt(2 * np.pi))

        moment, _ = quad(
            integrand, -14 * noise, order + 14 * noise, points=[0, order], epsabs=1e-13, epsrel=1e-13
        )
        return (steps * np.log(moment) - np.log(1e-5 * order)) / (order - 1) + np.log1p(-1 / order)

    [ours] = ask([(1e-5, 0, *case)])
    assert ours == pytest.approx(minimize_scalar(bound, bounds=(1.01, 14)).fun, rel=1e-6)


def test_different_settings_compose():
    spent = (0.01, 1.0, 500), (0.05, 2.5, 200)
    [ours] = ask([(1e-5, 0, *spent[0], *spent[1])])
    assert (
        reference(PLDAccountant(), 1e-5, *spent) <= ours <= reference(RdpAccountant(), 1e-5, *spent) * 1.0001
    )


def test_derived_noise_meets_the_budget_and_wastes_little():
    cases = list(itertools.product([0.1, 3, 50], [0.004, 0.1, 1], [1, 2000]))
    noises = ask([(1e-5, epsilon, rate, 0, steps) for epsilon, rate, steps in cases])
    spent = ask(
        [(1e-5, 0, rate, noise, steps) for (_, rate, steps), noise in zip(cases, noises, strict=True)]
    )
    for (epsilon, _, _), ours in zip(cases, spent, strict=True):
        assert 0.995 * epsilon < ours <= epsilon
