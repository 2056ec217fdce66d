"""Frozen and private tensors in a built-in model."""

import random
import shutil
import time

import numpy as np
import pytest
from federation import assignments, carries, read_metrics
from safetensors.numpy import load_file, save_file
from support import read_split, refused, run, run_json
from test_detection import detection_job

SHAPES = {"fc1": (16, 784), "fc2": (16, 16), "fc3": (10, 16)}
KINDS = {"model.options.hidden": 16, "model.frozen": ["fc1.weight"], "model.private": ["fc3.*"]}


def own_model(job, trainer):
    return job.dir / f"state/trainer{trainer}/model.safetensors"


def read_shard(job, trainer, split):
    images, labels = read_split(job.folder / f"data/{trainer}", split)
    return images.reshape(-1, 784) / 255, labels


def loss_and_gradients(model, inputs, labels):
    layers = [inputs]
    for name in SHAPES:
        output = layers[-1] @ model[f"{name}.weight"].T + model[f"{name}.bias"]
        layers.append(output if name == "fc3" else np.maximum(output, 0))
    chances = np.exp(layers[-1]) / np.exp(layers[-1]).sum(1, keepdims=True)
    slope, gradients = (chances - np.eye(10)[labels]) / len(labels), {}
    for name, below in zip(reversed(SHAPES), layers[-2::-1], strict=True):
        gradients |= {f"{name}.weight": slope.T @ below, f"{name}.bias": slope.sum(0)}
        slope = slope @ model[f"{name}.weight"] * (below > 0)
    return -np.log(chances[np.arange(len(labels)), labels]).mean(), gradients


def test_the_job_equals_a_replay_in_numpy_and_sends_only_what_is_shared(make_job):
    job = make_job(recipe="mnist_mlp")
    draw = np.random.default_rng(0)
    start = {f"{name}.weight": draw.normal(0, shape[1] ** -0.5, shape) for name, shape in SHAPES.items()}
    start |= {f"{name}.bias": draw.normal(0, 0.1, shape[0]) for name, shape in SHAPES.items()}
    start = {name: values.astype(np.float32) for name, values in start.items()}
    save_file(start, job.folder / "start.safetensors")
    local = {"local": {"steps": 2, "batch_size": 1000, "lr": 0.3, "momentum": 0}}
    said = job.generate(
        KINDS | local | {"model.weights": "start.safetensors", "federation.servers": 2}
    ).stderr
    assert "frozen: 1 tensor, 12544 values (fc1.weight)" in said and "warning: frozen" not in said
    assert "private: 2 tensors, 170 values (fc3.*)" in said
    job.start().wait().assert_undisturbed()

    shared, sizes = ["fc1.bias", "fc2.weight", "fc2.bias"], [120, 200, 80]
    models = [dict(start) for _ in sizes]
    for line in job.metrics():
        for trainer, model in enumerate(models):
            for _ in range(2):
                _, gradients = loss_and_gradients(model, *read_shard(job, trainer, "train"))
                model |= {name: model[name] - 0.3 * gradients[name] for name in model if name != "fc1.weight"}
        mean = {name: np.average([model[name] for model in models], 0, sizes) for name in shared}
        models = [model | mean for model in models]
        losses = [loss_and_gradients(model, *read_shard(job, i, "t10k"))[0] for i, model in enumerate(models)]
        assert line["test"]["loss"] == pytest.approx(np.mean(losses), rel=1e-5)
        assert carries(line["bytes_up"], 3 * 4 * (16 + 256 + 16), 3)
        assert line["bytes_down"] <= 2 * line["bytes_up"]
    for name, values in job.weights().items():
        np.testing.assert_allclose(values, (start | mean)[name], atol=2e-6 * (name in shared), rtol=0)
    for trainer, model in enumerate(models):
        for name, values in load_file(own_model(job, trainer)).items():
            np.testing.assert_allclose(values, model[name], atol=2e-6 * (name != "fc1.weight"), rtol=0)
    info = run_json("fl_model", "info", own_model(job, 0))
    assert [tensor["name"] for tensor in info["tensors"]] == [
        f"{a}.{b}" for a in SHAPES for b in ("weight", "bias")
    ]
    kept = [*job.config.glob("server*/*.safetensors"), *job.dir.glob("state/server*/*.checkpoint")]
    assert len(kept) >= 4 and all(path.stat().st_size < 2000 for path in kept)


@pytest.mark.threads
def test_kill_9_changes_no_bit_of_any_sites_own_model(make_job):
    optimiser = {"local.steps": 4, "local.momentum": 0.9, "local.keep_optimizer": True}
    federation = {"federation.servers": 3, "federation.per_round": 2, "federation.peer_timeout": 8}
    job = make_job(
        KINDS | optimiser | federation | {"rounds": 50, "model.frozen": "fc2.*"}, recipe="mnist_mlp"
    )
    job.start()
    moments = random.Random(1)
    for rounds, victims in (
        (1, ["trainer0"]),
        (8, job.roles),
        (16, ["server1", "trainer2"]),
        (24, ["scheduler"]),
    ):
        job.await_round(rounds)
        time.sleep(moments.uniform(0, 0.02))
        if job.processes["scheduler"].poll() is None:
            job.kill(*victims)
            job.start(*victims)
    job.wait().assert_undisturbed()

    # Virtual trainers, stopped halfway. Real processes then write each site's model from their state.
    job.simulate("halves", {"rounds": 25})
    halves = job.simulate("halves")
    run("fl_sim", halves / "recipe.yaml", "--processes", cwd=job.folder)
    assert [line["test"] for line in read_metrics(halves)] == [line["test"] for line in job.metrics()]
    models = [own_model(job, trainer).read_bytes() for trainer in range(3)]
    assert models == [(halves / f"state/trainer{i}/model.safetensors").read_bytes() for i in range(3)]
    assert len({job.model(), *models}) == 4


def test_shared_statistics_are_the_mean_of_what_each_site_would_keep_to_itself(make_job):
    options = {"short_side": 64, "long_side": 64, "pyramid": 16, "hidden": 16, "region_samples": 8}
    model = {
        "name": "faster_rcnn_r18_fpn",
        "options": options,
        "frozen": "*.layer[234].*",
        "private": "*.bn?.*",
    }
    job = detection_job(make_job, "mnist_softmax", {"model": model, "rounds": 1, "local.steps": 1})
    job.start().wait()
    sites = [load_file(own_model(job, trainer)) for trainer in range(2)]
    shared = load_file(job.simulate(settings={"model.private": []}) / "model.safetensors")
    for word, first in (("running_mean", 0), ("running_var", 1), ("bias", 0)):
        name = f"backbone.body.bn1.{word}"
        assert (job.weights()[name] == first).all() and not np.array_equal(sites[0][name], sites[1][name])
        mean = np.average([site[name] for site in sites], 0, [7, 4])
        np.testing.assert_allclose(shared[name], mean, rtol=1e-6, atol=1e-8)


def test_a_trainer_that_lost_its_private_tensors_says_so(make_job):
    job = make_job(KINDS, recipe="mnist_mlp").start().wait()
    shutil.rmtree(job.dir / "state/trainer1")
    job.generate({"rounds": 4})
    job.start().wait()
    assert all("the private tensors start afresh" in job.log(role) for role in ("scheduler", "trainer1"))


def test_folders_share_one_copy_of_what_never_travels_and_check_it(make_job):
    job = make_job(KINDS | {"seed": 2}, recipe="mnist_mlp")
    path = job.config / "trainer1/resident.safetensors"
    other_jobs = path.read_bytes()
    assert "warning: frozen, but never trained: 1 tensor" in job.generate({"seed": 1}).stderr
    assert sorted(load_file(path)) == ["fc1.weight", "fc3.bias", "fc3.weight"]
    assert path.stat().st_nlink == 4 and not list(job.config.glob("server0/resident*"))
    whole = path.read_bytes()
    for content, cause in ((other_jobs, "digest"), (whole[:-1], "truncated"), (None, "No such file")):
        path.unlink()
        if content:
            path.write_bytes(content)
        refused("fl_trainer", 1, words=[path.name, cause, "copy the whole folder"], cwd=job.folder)
    job.generate({"federation.trainers": 2, "model.frozen": [], "model.private": []})
    assert not list(job.config.glob("*/resident*")) and not (job.config / "trainer2").exists()


def test_the_patterns_belong_to_the_job_but_their_order_does_not(make_job):
    job = make_job({"rounds": 1, "model.frozen": ["fc1.*", "fc2.*"]}, recipe="mnist_mlp")
    job.simulate()
    job.simulate(settings={"model.frozen": ["fc2.*", "fc1.*", "fc2.*"]})
    for change in ({"model.frozen": "fc1.*"}, {"model.private": "fc3.bias"}):
        arguments = [*assignments(job.settings | change), "--job-dir", "undisturbed"]
        said = run("fl_sim", job.recipe, *arguments, status=2, cwd=job.folder).stderr
        assert "different job" in said and f"{next(iter(change))} was" in said


def test_an_exception_leaves_tensors_out_of_a_pattern(tmp_path):
    settings = assignments({"model.frozen": ["*", "!*.bias"], "model.private": ["fc3.*"]})
    assert run_json("fl_jobgen", "mnist_mlp", *settings, cwd=tmp_path)["update_bytes"] == 4 * 400


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model.frozen": ["conv1"]}, ["model.frozen", "did you mean 'conv1.*'"]),
        ({"model.private": ["cnov2.*"]}, ["model.private", "did you mean 'conv2.*'"]),
        ({"model.frozen": ["*.bais"]}, ["did you mean '*.bias'"]),
        ({"model.frozen": ["*", "!bias"]}, ["did you mean '!*.bias'"]),
        ({"model.frozen": ["backbone.*"]}, ["matches no tensor", "conv1.weight to fc1.bias"]),
        ({"model.frozen": ["!fc1.*"]}, ["chooses no tensor"]),
        ({"model.frozen": ["*"]}, ["model.frozen leaves no parameter"]),
        ({"model.frozen": ["conv*"], "model.private": ["fc*"]}, ["model.private leaves no parameter"]),
        ({"model.frozen": ["conv*"], "model.private": ["conv1.*"]}, ["model.private has no effect"]),
        ({"model.frozen": [["conv1.*"]]}, ["list of tensor names"]),
        ({"model.private": True}, ["list of tensor names"]),
    ],
)
def test_a_pattern_that_cannot_be_meant(tmp_path, settings, words):
    refused("fl_jobgen", "lenet", *assignments(settings), words=words, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("value", ["*.bias", "[*.bias]", "[conv1.*, !conv1.bias]", "*bias"])
def test_a_pattern_that_yaml_takes_for_markup(tmp_path, value):
    refused("fl_jobgen", "lenet", "--set", f"model.frozen={value}", words=["in quotes"], cwd=tmp_path)
