"""The servers' update rules, against their papers' formulas in NumPy."""

import random
import time

import numpy as np
import pytest
from own_code import external_job
from rogue import COUNTER_BASE
from safetensors.numpy import load_file
from scripted import checkpointed, run_scripted

# On three servers, the parameters span two, and the statistics lie across the last border.
PARAMETERS, MEANS, VARIANCES = 7001, 1500, 499
FLOATS = PARAMETERS + MEANS + VARIANCES
ROUNDS = 4
BATCH_NORM = {"model": {"layers": ["flatten", {"linear": 12}, "batch_norm", "relu", "linear"]}}


def made_up(seed, size=FLOATS):
    """Changes of many sizes, with ties and zeros."""
    draw = np.random.default_rng(seed)
    values = draw.normal(size=size) * 10.0 ** (np.arange(size) % 4 - 3)
    values[::11] = values[::11].round(2)
    return values.astype(np.float32)


def travelling(floats, counter):
    return np.concatenate([floats, np.float32(divmod(counter, COUNTER_BASE)[::-1])])


def run_rule(make_job, strategy, samples, update, settings=None):
    """Returns the job, and how far its floats and its counter moved."""
    sizes = {"w": PARAMETERS, "n.running_mean": MEANS, "n.running_var": VARIANCES}
    start = {name: np.full(size, 50 * name.endswith("var"), np.float32) for name, size in sizes.items()}
    settings = {"strategy": strategy, "rounds": ROUNDS, "federation.servers": 3} | (settings or {})
    job = external_job(make_job, start | {"n.steps": np.array(5)}, settings, len(samples))
    weights = run_scripted(job, dict(enumerate(samples)), update).weights()
    return job, np.concatenate([weights[name] - start[name] for name in sizes]), weights["n.steps"] - 5


def fedavgm(means, server_lr, momentum):
    x = v = 0
    for mean in means:
        v = momentum * v + mean
        x = x + server_lr * v
    return x


def adaptive(means, second_moment, server_lr, beta1, tau):
    x, m, v = 0, 0, tau**2
    for mean in means:
        m = beta1 * m + (1 - beta1) * mean
        v = second_moment(v, mean**2)
        x = x + server_lr * m / (np.sqrt(v) + tau)
    return x


def fedadam(means, beta2, **rest):
    return adaptive(means, lambda v, square: beta2 * v + (1 - beta2) * square, **rest)


def fedyogi(means, beta2, **rest):
    return adaptive(means, lambda v, square: v - (1 - beta2) * square * np.sign(v - square), **rest)


# Yogi jumps where the two squares are equal, so tau is no mean of the rounded values.
ADAPTIVE = {"server_lr": 0.05, "beta1": 0.8, "beta2": 0.7, "tau": 0.00237}


@pytest.mark.parametrize(
    ("formula", "options"),
    [(fedavgm, {"server_lr": 0.7, "momentum": 0.6}), (fedadam, ADAPTIVE), (fedyogi, ADAPTIVE)],
)
def test_an_optimiser_follows_its_paper_and_leaves_statistics_and_counters_to_the_mean(
    make_job, formula, options
):
    samples = [10, 30, 60]
    _, moved, steps = run_rule(
        make_job,
        {"name": formula.__name__} | options,
        samples,
        lambda number, trainer: travelling(made_up([number, trainer]), 10 * (trainer + 1)),
    )
    updates = [[made_up([number, trainer]) for trainer in range(3)] for number in range(1, ROUNDS + 1)]
    means = np.average(np.float64(updates), 1, samples)
    np.testing.assert_allclose(moved[:PARAMETERS], formula(means[:, :PARAMETERS], **options), 1e-5, 1e-6)
    np.testing.assert_allclose(moved[PARAMETERS:], means[:, PARAMETERS:].sum(0), 0, 1e-5)
    assert steps == ROUNDS * 25


def test_scaffolds_control_is_the_weighted_mean_of_the_trainers_even_when_one_joins_late(make_job):
    size, samples = 7850, {0: 10, 1: 30, 2: 60, 3: 400}
    settings = {"strategy": {"name": "scaffold", "server_lr": 0.5}, "rounds": 3, "federation.per_round": 3}
    job = make_job(settings | {"federation.join_timeout": 1}, shards=(0,) * 4)
    [start] = load_file(job.config / "server0/weights.safetensors").values()

    def update(number, trainer):
        return made_up([number, trainer], 2 * size)

    run_scripted(job, {trainer: samples[trainer] for trainer in range(3)}, update)
    job.generate({"rounds": 7, "federation.servers": 3, "federation.join_timeout": 60})
    run_scripted(job, samples, update)

    x, controls = np.float64(start[:size]), np.zeros((4, size))
    for line in job.metrics():
        updates = np.array([update(line["round"], trainer) for trainer in line["trainers"]], np.float64)
        x += 0.5 * np.average(updates[:, :size], 0, [samples[trainer] for trainer in line["trainers"]])
        controls[line["trainers"]] += updates[:, size:]
    assert controls.any(1).all()
    c = np.average(controls, 0, list(samples.values()))
    np.testing.assert_allclose(checkpointed(job, 2 * size), np.concatenate([x, c]), 0, 2e-6)


def median(updates):
    return np.median(updates, 0)


def trimmed(cut):
    return lambda updates: np.sort(updates, 0)[cut:-cut].mean(0)


def krum(bad, keep):
    def rule(updates):
        parameters = updates[:, :PARAMETERS]
        distances = ((parameters[:, None] - parameters) ** 2).sum(2)
        scores = np.sort(distances, 1)[:, 1 : len(updates) - bad - 1].sum(1)
        chosen = parameters[np.argsort(scores)[:keep]]
        return np.concatenate([chosen.mean(0), median(updates[:, PARAMETERS:])])

    return rule


def hostile(number, trainer):
    """An update's floats, and last its counter's change, which honest trainers put around 2^20.

    Trainers 1 and 5 lie in different servers' slices, 1 with the largest values allowed, and 3 lies about
    statistics and counters alone. In even rounds trainer 0's update is refused.
    """
    update = np.append(made_up([number, trainer]), COUNTER_BASE + 12 * (trainer - 4)).astype(np.float64)
    if trainer == 0 and number % 2 == 0:
        update[5000] = np.nan
    elif trainer == 1:
        update[:4096] = 2**22 - 1
    elif trainer == 5:
        update[4096:PARAMETERS] *= -16
    elif trainer == 3:
        update[PARAMETERS:] += 2**20 - 48
    return np.float64(np.float32(update))


@pytest.mark.parametrize(
    ("strategy", "rule"),
    [
        ({"name": "median"}, median),
        ({"name": "trimmed_mean", "trim": 0.25}, trimmed(2)),  # also of the 7 that a short round has
        ({"name": "trimmed_mean", "trim": 0.01}, trimmed(1)),
        ({"name": "krum", "byzantine": 2, "keep": 4}, krum(2, 4)),
    ],
    ids=["median", "trimmed", "barely trimmed", "krum"],
)
def test_a_robust_rule_follows_its_paper_whatever_the_weights(make_job, strategy, rule):
    def update(number, trainer):
        *floats, counter = hostile(number, trainer)
        return travelling(floats, counter)

    job, moved, steps = run_rule(make_job, strategy, [10, 10**6, 20, 30, 40, 10**5, 50, 60], update)
    assert [len(line["trainers"]) for line in job.metrics()] == [8, 7, 8, 7]
    changes = np.array(
        [rule(np.array([hostile(line["round"], i) for i in line["trainers"]])) for line in job.metrics()]
    )
    np.testing.assert_allclose(moved, changes[:, :-1].sum(0), 0, 1e-5)
    assert np.abs(moved).max() < 20 and steps == changes[:, -1].round().sum()


def test_updates_of_several_frames_are_held_while_credits_go_round_one_at_a_time(make_job):
    size = 300_000
    settings = {"strategy.name": "median", "rounds": 1, "federation.transfer_memory": 1}
    job = external_job(make_job, {"w": np.zeros(size, np.float32)}, settings, 5)
    run_scripted(job, dict.fromkeys(range(5), 1), lambda _, trainer: made_up(trainer, size))
    expected = median([made_up(trainer, size) for trainer in range(5)])
    np.testing.assert_allclose(job.weights()["w"], expected, 0, 1e-12)


@pytest.mark.parametrize("name", ["trimmed_mean", "krum"])
def test_the_largest_cohort_gives_the_same_bytes_on_one_server_and_on_three(make_job, name):
    job = make_job(shards=(600,))
    job.settings |= {"data.path": "data/0", "federation.trainers": 256, "strategy.name": name, "rounds": 1}
    job.settings |= {"network.servers": None, "evaluate.every": 0}
    one, three = (job.simulate(f"on{count}", {"federation.servers": count}) for count in (1, 3))
    assert (one / "model.safetensors").read_bytes() == (three / "model.safetensors").read_bytes()


@pytest.mark.threads
@pytest.mark.parametrize("name", ["fedavgm", "fedadam", "fedyogi", "median", "trimmed_mean", "krum"])
def test_kill_9_and_other_servers_change_no_bit(make_job, name):
    settings = {"strategy.name": name, "rounds": 20, "local.steps": 2, "federation.servers": 3}
    job = make_job(BATCH_NORM | settings | {"federation.peer_timeout": 8}).start()
    moments = random.Random(name)
    for rounds, victims in ((2, ["server1"]), (8, job.roles)):
        job.await_round(rounds)
        time.sleep(moments.uniform(0, 0.01))
        job.freeze("scheduler")
        if len(job.metrics()) < 20:
            job.kill(*victims)
            job.start(*victims)
        job.thaw("scheduler")
    job.wait().generate({"rounds": 24, "federation.servers": 2})
    job.start().wait()
    job.settings |= {"federation.servers": 1, "network.servers": None}
    job.assert_undisturbed()
    assert all(len(list(job.dir.glob(f"state/server{j}/*.checkpoint"))) <= 2 for j in range(2))


def test_an_optimiser_works_on_a_sum_that_was_masked(make_job):
    settings = {"strategy.name": "fedadam", "federation.servers": 2, "local.steps": 2}
    job = make_job(BATCH_NORM | settings | {"privacy.secure_aggregation": True}).start().wait()
    plain = job.simulate(settings={"privacy.secure_aggregation": False})
    for name, values in load_file(plain / "model.safetensors").items():
        np.testing.assert_array_equal(job.weights()[name], values)


def test_momentum_carries_privacy_noise_on_but_not_in_statistics(make_job):
    """With no updates, the noise of round r counts 1 + 0.5 + ... times, up to the last round."""
    privacy = {"privacy.dp": {"level": "trainer", "noise": 1.5, "clip": 0.4}}
    strategy = {"name": "fedavgm", "momentum": 0.5}
    _, moved, _ = run_rule(make_job, strategy, [1, 1], lambda *_: np.zeros(FLOATS + 2), privacy)
    moved /= 1.5 * 0.4 / 2
    # Noise cannot be seeded, so the bounds are eight deviations wide.
    assert np.std(moved[:PARAMETERS]) == pytest.approx(np.linalg.norm([1, 1.5, 1.75, 1.875]), rel=0.068)
    assert np.std(moved[PARAMETERS:]) == pytest.approx(ROUNDS**0.5, rel=0.127)


@pytest.mark.parametrize("trainers", [3, 4])
def test_krum_leaves_out_a_bad_trainer_of_a_few(make_job, trainers):
    def update(number, trainer):
        return travelling(made_up([number, trainer]) * (-10 if trainer == 0 else 1), 0)

    job, _, _ = run_rule(make_job, {"name": "krum"}, [1] * trainers, update)
    assert [line["chosen"] for line in job.metrics()] == [list(range(1, trainers))] * ROUNDS


def test_a_robust_round_never_closes_with_two_updates(make_job):
    job = make_job({"strategy.name": "median", "federation.join_timeout": 0.1}).start_all_but("trainer2")
    job.await_log("scheduler", "waiting for trainer 2")
    assert job.metrics() == []
    job.start("trainer2").wait().assert_undisturbed()
