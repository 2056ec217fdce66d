"""FedProx and SCAFFOLD: each paper's rule, every way to run it, and what it combines with."""

import random
import time

import numpy as np
import pytest
from federation import assignments, read_metrics
from safetensors.numpy import load_file, save_file
from support import run, run_json
from test_tensor_kinds import SHAPES, loss_and_gradients, own_model, read_shard

SIZES = (120, 200, 80)
FEDPROX = {"strategy.name": "fedprox", "strategy.mu": 0.5}
SCAFFOLD = {"strategy.name": "scaffold"}
PERSONAL = {"model.private": ["fc3.*"], "model.frozen": ["fc1.weight"]}
STEPS, RATE = 3, 0.1
both = pytest.mark.parametrize("strategy", [FEDPROX, SCAFFOLD], ids=["fedprox", "scaffold"])


def full_batch_job(make_job, settings, local=None):
    """Gives the job and its starting weights. Each step takes a whole shard, so NumPy can follow."""
    job = make_job(recipe="mnist_mlp", shards=SIZES)
    draw = np.random.default_rng(0)
    start = {f"{name}.weight": draw.normal(0, shape[1] ** -0.5, shape) for name, shape in SHAPES.items()}
    start |= {f"{name}.bias": draw.normal(0, 0.1, shape[0]) for name, shape in SHAPES.items()}
    start = {name: values.astype(np.float32) for name, values in start.items()}
    save_file(start, job.folder / "start.safetensors")
    local = {"steps": STEPS, "batch_size": 1000, "lr": RATE, "momentum": 0} | (local or {})
    model = {"model.options.hidden": 16, "model.weights": "start.safetensors"}
    job.generate({"rounds": 4, "local": local} | model | settings)
    return job, {name: values.astype(float) for name, values in start.items()}


def gradients_at(job, trainer, model):
    return loss_and_gradients(model, *read_shard(job, trainer, "train"))[1]


def mean(models, trainers, name):
    return np.average([models[i][name] for i in trainers], 0, [SIZES[i] for i in trainers])


def assert_close(path, expected):
    found = load_file(path)
    assert found.keys() == expected.keys()
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], atol=3e-6, rtol=0, err_msg=name)


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_fedprox_descends_the_loss_plus_the_proximal_term(make_job, momentum):
    job, x = full_batch_job(make_job, FEDPROX, {"momentum": momentum})
    result = job.simulate()
    for _ in range(4):
        models = [dict(x) for _ in SIZES]
        for i, y in enumerate(models):
            velocity = dict.fromkeys(x, 0)
            for _ in range(STEPS):
                for name, gradient in gradients_at(job, i, y).items():
                    velocity[name] = momentum * velocity[name] + gradient + 0.5 * (y[name] - x[name])
                    y[name] = y[name] - RATE * velocity[name]
        x = {name: mean(models, range(3), name) for name in x}
    assert_close(result / "model.safetensors", x)


def test_fedprox_without_a_pull_is_fedavg(make_job):
    job = make_job()
    unpulled = job.simulate("unpulled", FEDPROX | {"strategy.mu": 0})
    assert (unpulled / "model.safetensors").read_bytes() == (
        job.simulate() / "model.safetensors"
    ).read_bytes()


def test_scaffold_is_the_papers_algorithm_when_only_some_take_part(make_job):
    job, x = full_batch_job(make_job, SCAFFOLD | {"federation.per_round": 2, "strategy.server_lr": 0.8})
    result = job.simulate(settings={"rounds": 6})
    own = [dict.fromkeys(x, 0) for _ in SIZES]
    c = dict.fromkeys(x, 0)
    lines = read_metrics(result)
    assert len({tuple(line["trainers"]) for line in lines}) > 1
    for line in lines:
        models = {i: dict(x) for i in line["trainers"]}
        for i, y in models.items():
            for _ in range(STEPS):
                for name, gradient in gradients_at(job, i, y).items():
                    y[name] = y[name] - RATE * (gradient - own[i][name] + c[name])
            own[i] = {name: own[i][name] - c[name] + (x[name] - y[name]) / (STEPS * RATE) for name in x}
        x = {name: x[name] + 0.8 * (mean(models, list(models), name) - x[name]) for name in x}
        c = {name: sum(size * c_i[name] for size, c_i in zip(SIZES, own, strict=True)) / 400 for name in x}
        assert line["bytes_up"] >= 2 * 2 * 4 * sum(values.size for values in x.values())
    assert_close(result / "model.safetensors", x)


@pytest.mark.parametrize(("optimizer", "keep"), [("sgd", False), ("sgd", True), ("nesterov", True)])
def test_a_control_variate_is_a_mean_of_gradients_whatever_the_rates_and_momentum(make_job, optimizer, keep):
    """Here c_i comes from the gradients themselves, each weighted by how far it goes on to move the model."""
    beta, decay, multipliers = 0.7, 0.01, {"fc1.bias": 2, "fc2.bias": 0}
    local = {"optimizer": optimizer, "momentum": beta, "keep_optimizer": keep, "weight_decay": decay}
    local |= {"lr_multipliers": multipliers, "clip_value": 0.02}
    local["schedule"] = {"name": "exponential", "factor": 0.9, "unit": "step"}
    job, x = full_batch_job(make_job, SCAFFOLD, local)
    result = job.simulate()

    def advance(velocity, gradient):
        velocity = beta * velocity + gradient
        return velocity, gradient + beta * velocity if optimizer == "nesterov" else velocity

    own = [{name: 0 * x[name] for name in x} for _ in SIZES]
    velocities = [dict.fromkeys(x, 0) for _ in SIZES]
    for turn in range(4):
        rates = RATE * 0.9 ** (STEPS * turn + np.arange(STEPS))
        influence, impulses = np.zeros(STEPS), np.zeros(STEPS)
        for rate, impulse in zip(rates, np.eye(STEPS), strict=True):
            impulses, step = advance(impulses, impulse)
            influence += rate * step
        c = {name: mean(own, range(3), name) for name in x}
        models = [dict(x) for _ in SIZES]
        for i, y in enumerate(models):
            velocity, seen = velocities[i] if keep else dict.fromkeys(x, 0), []
            for rate in rates:
                seen.append(
                    {k: g.clip(-0.02, 0.02) + decay * y[k] for k, g in gradients_at(job, i, y).items()}
                )
                for name in x:
                    velocity[name], step = advance(velocity[name], seen[-1][name] - own[i][name] + c[name])
                    y[name] = y[name] - rate * multipliers.get(name, 1) * step
            own[i] = {name: np.average([each[name] for each in seen], 0, influence) for name in x}
        x = {name: mean(models, range(3), name) for name in x}
    assert_close(result / "model.safetensors", x)


@both
def test_private_tensors_train_freely_and_make_each_sites_own_model(make_job, strategy):
    job, start = full_batch_job(make_job, strategy | PERSONAL | {"federation.servers": 2})
    job.start().wait().assert_undisturbed()
    shared = ["fc1.bias", "fc2.weight", "fc2.bias"]
    models, own = [dict(start) for _ in SIZES], [{name: 0 * start[name] for name in shared} for _ in SIZES]
    for _ in range(4):
        x, c = dict(models[0]), {name: mean(own, range(3), name) for name in shared}
        for i, y in enumerate(models):
            for _ in range(STEPS):
                gradients = gradients_at(job, i, y) | {"fc1.weight": 0}
                for name in shared:
                    gradients[name] += (
                        c[name] - own[i][name] if strategy is SCAFFOLD else 0.5 * (y[name] - x[name])
                    )
                y |= {name: y[name] - RATE * gradients[name] for name in y}
            own[i] = {name: own[i][name] - c[name] + (x[name] - y[name]) / (STEPS * RATE) for name in shared}
        x = {name: mean(models, range(3), name) for name in shared}
        models = [y | x for y in models]
    assert_close(job.dir / "model.safetensors", start | x)
    for trainer, model in enumerate(models):
        assert_close(own_model(job, trainer), model)


@both
@pytest.mark.threads
def test_kill_9_and_three_servers_change_no_bit(make_job, strategy):
    local = {"local.steps": 4, "local.momentum": 0.9, "local.keep_optimizer": True, "local.lr": 0.01}
    federation = {"federation.servers": 3, "federation.per_round": 2, "federation.peer_timeout": 8}
    job = make_job(
        strategy | local | federation | {"rounds": 30, "model.options.hidden": 16}, recipe="mnist_mlp"
    )
    job.start()
    moments = random.Random(1)
    for rounds, victims in (1, ["trainer0"]), (6, job.roles), (12, ["server1", "trainer2"]):
        job.await_round(rounds)
        time.sleep(moments.uniform(0, 0.02))
        if job.processes["scheduler"].poll() is None:
            job.kill(*victims)
            job.start(*victims)
    job.wait()
    assert job.log("trainer0").count("state in") >= 2
    job.simulate("halves", {"rounds": 15, "federation.servers": 2, "network.servers": None})
    halves = job.simulate("halves", {"federation.servers": 1, "network.servers": None})
    assert job.model() == (halves / "model.safetensors").read_bytes()


@both
def test_masks_change_no_bit_and_batch_norm_keeps_its_statistics(make_job, strategy):
    layers = [{"conv": 4, "kernel": 5, "stride": 3}, "batch_norm", "relu", "linear"]
    job = make_job({"model": {"layers": layers}, "local.batch_size": 32, "federation.servers": 2})
    first, averaged = (
        load_file(job.simulate(name, settings | {"rounds": 1}) / "model.safetensors")
        for name, settings in (("first", SCAFFOLD), ("averaged", {}))
    )
    # Control variates start at zero, so SCAFFOLD's first round is FedAvg's.
    for name, values in averaged.items():
        np.testing.assert_allclose(first[name], values, atol=1e-6, rtol=0)
    job.generate(strategy | {"privacy.secure_aggregation": True})
    job.start().wait()
    plain = job.simulate(settings={"privacy.secure_aggregation": False})
    assert job.model() == (plain / "model.safetensors").read_bytes()


@pytest.mark.parametrize("masked", [False, True])
def test_the_cap_on_an_updates_norm_leaves_the_control_variate_out(make_job, masked):
    """With so low a rate the control variate is far above the cap, and the model's change far below it."""
    settings = {"local.lr": 1e-4, "federation.max_update_norm": 0.01, "privacy.secure_aggregation": masked}
    lines = read_metrics(make_job(SCAFFOLD | settings).simulate())
    assert [line["trainers"] for line in lines] == [[0, 1, 2]] * 3


def test_scaffold_doubles_an_update_and_leaves_the_model_file_as_it_was(make_job):
    job = make_job()
    sizes = [
        run_json("fl_jobgen", "mnist_softmax", *assignments(job.settings | more), cwd=job.folder)[
            "update_bytes"
        ]
        for more in ({}, SCAFFOLD)
    ]
    assert sizes == [4 * 7850, 8 * 7850]
    model = job.simulate(settings=SCAFFOLD) / "model.safetensors"
    assert model.stat().st_size < 4 * 7850 + 2000
    run("fl_model", "eval", model, "--data", job.folder / "data/0")
