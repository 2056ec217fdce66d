"""model.file: IDLE's .dlmdl files as a model and the defaults of its recipe."""

import json
import math
import random

import idle
import pytest
import yaml
from idle import Model, small
from safetensors.numpy import load_file
from support import refused, run, run_json, sanitized


def resolved(source, *settings):
    return run_json("fl_jobgen", source, "--print", *(f"--set={setting}" for setting in settings))


def rounds_of(job_dir):
    return [json.loads(line) for line in (job_dir / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("name", idle.EXAMPLES)
def test_an_example_has_its_parameters_and_takes_steps(name, tmp_path):
    path = idle.example(name)
    if name.startswith("JPEG") and sanitized() and not name.endswith("_mp"):
        pytest.skip("slow under a sanitizer, and JPEG_AlexNet_mp has the same layers")
    idle.write_data(path, tmp_path)
    settings = ["--set=rounds=1", "--set=local.steps=2", "--set=local.batch_size=2"]
    log = run("fl_sim", path, "--job-dir=job", *settings, cwd=tmp_path).stderr
    (line,) = rounds_of(tmp_path / "job")
    assert math.isfinite(line["train"]["loss"]) and math.isfinite(line["test"]["loss"])
    weights = load_file(tmp_path / "job/model.safetensors")
    assert sum(tensor.size for tensor in weights.values()) == idle.EXAMPLES[name]
    last_bias = weights[max(name for name in weights if name.startswith(("Fc", "Ip")) and "bias" in name)]
    assert last_bias.any(), "it starts at zero"
    assert log.count("not used:") == 1
    assert log.count("trains data-parallel") == name.endswith("_mp")
    assert line["trainers"] == ([0, 1] if name.endswith("_mp") else [0])


@pytest.mark.parametrize("name", idle.EXAMPLES)
def test_info_counts_an_examples_parameters_without_its_data(name, tmp_path):
    assert run_json("fl_model", "info", idle.example(name), cwd=tmp_path)["parameters"] == idle.EXAMPLES[name]


def test_the_examples_settings_become_the_recipes():
    lenet = resolved(idle.example("MNIST_LeNet"))
    assert (lenet["rounds"], lenet["local"]["steps"], lenet["local"]["batch_size"]) == (20, 500, 64)
    assert [lenet["local"][key] for key in ("optimizer", "lr", "momentum")] == ["sgd", 0.01, 0.9]
    schedule = {"name": "inv", "unit": "step", "factor": 0.0001, "power": 0.75}
    assert lenet["local"]["schedule"].items() >= schedule.items()
    conv = {"name": "Conv1", "init": {"type": "xavier", "mode": "in"}, "l2": 0.0005, "bias_l2": 0.0005}
    assert lenet["model"]["layers"][1].items() >= conv.items()
    cifar = resolved(idle.example("CIFAR10_CNN_tf"))
    assert (cifar["rounds"], cifar["local"]["steps"], cifar["evaluate"]["every"]) == (25, 200, 3)
    assert cifar["model"]["layers"][0]["divide_by"] == 1


def test_a_recipe_overrides_the_file_and_drops_what_went_with_it(tmp_path):
    model = small("momentum", momentum=0.8, lr_scheduler={"type": "step", "factor": 0.5, "step": 7})
    path = model.write(tmp_path / "m.dlmdl", iteration=1000, test_interval=200, test_data_path="elsewhere")
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(
        yaml.safe_dump({"model": {"file": str(path)}, "local": {"optimizer": "adam", "steps": 50}})
    )
    job = resolved(recipe, "data.path=shards/{id}", "local.schedule=cosine")
    assert (job["rounds"], job["evaluate"]["every"], job["federation"]["trainers"]) == (20, 4, 4)
    assert (job["local"]["momentum"], job["local"]["lr"], job["local"]["batch_size"]) == (0, 0.05, 16)
    assert (job["local"]["schedule"]["unit"], job["data"]["test"]) == ("round", None)
    job = resolved(path, "local.epochs=2", "rounds=3")
    assert (job["name"], job["rounds"], job["local"]["steps"], job["data"]["test"]) == (
        "m",
        3,
        None,
        "elsewhere",
    )
    assert resolved("lenet", f"model.file={path}")["model"]["layers"] == job["model"]["layers"]
    assert resolved(recipe, "model.name=lenet", "data.path=x")["model"]["layers"] is None
    recipe.write_text(yaml.safe_dump({"model": {"file": str(path), "name": "lenet"}}))
    refused("fl_jobgen", recipe, "--print", words=["model.file", "model.name", "not both"])


@pytest.mark.parametrize("seed", range(12))
def test_the_rounds_hold_the_files_iterations(seed, tmp_path):
    draw = random.Random(seed)
    iteration, interval = (draw.randint(1, 300) * draw.choice([1, 50]) for _ in range(2))
    job = resolved(small().write(tmp_path / "m.dlmdl", iteration=iteration, test_interval=interval))
    assert 0 <= job["rounds"] * job["local"]["steps"] - iteration < job["rounds"]
    assert 0.5 <= job["evaluate"]["every"] * job["local"]["steps"] / min(interval, iteration) <= 1.5


def test_the_cluster_gives_the_trainers_and_servers(tmp_path):
    model = small()
    model.cluster = [{"task": "worker"}] * 3 + [{"task": "ps"}] * 2
    federation = resolved(model.write(tmp_path / "m.dlmdl", parallel="DP"))["federation"]
    assert (federation["trainers"], federation["servers"]) == (3, 2)


def test_a_job_stands_without_the_file_and_knows_its_content(tmp_path):
    model = small("adam", lr=0.01)
    path = idle.prepare(model, tmp_path)
    run("fl_sim", path, "--job-dir=first", cwd=tmp_path)
    path.rename(tmp_path / "moved")
    run("fl_sim", "first/recipe.yaml", "--job-dir=second", "--processes", cwd=tmp_path)
    first, second = (load_file(tmp_path / name / "model.safetensors") for name in ("first", "second"))
    assert all((first[name] == second[name]).all() for name in ("Conv.weight", "Fc.bias"))
    scored = run_json("fl_model", "eval", "second/model.safetensors", "--data=data", cwd=tmp_path)
    assert scored["loss"] == pytest.approx(rounds_of(tmp_path / "first")[-1]["test"]["loss"], rel=1e-5)

    model.layers.reverse()
    run("fl_sim", model.write(path, train_display=3), "--job-dir=first", "--set=rounds=2", cwd=tmp_path)
    model["ReLU"]["attributes"]["slope"] = 0.1
    assert (
        "model.layers" in run("fl_sim", model.write(path), "--job-dir=first", status=2, cwd=tmp_path).stderr
    )


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        (idle.branching(), 336 + 16 + 8 + 288 + 72 + 5770),
        (idle.reducing(), 85 + 1 + 170),
        (idle.recurrent("gru"), 3 * 12 * (28 + 12 + 2) + 3 * 12 * (12 + 12 + 2) + 130),
        (idle.recurrent("rnn"), 12 * (28 + 12 + 1) + 12 * (12 + 12 + 1) + 130),
        (small("nesterov", "meansquareloss"), 104 + 5770),
        (small("rmsprop", "sigmoidcrossentropyloss", lr=0.001), 104 + 5770),
        (small("adagrad"), 104 + 5770),
        (small("adadelta", lr=1, epsilon=1e-6), 104 + 5770),
    ],
)
def test_the_types_that_no_example_has_learn(model, parameters, tmp_path):
    path = idle.prepare(model, tmp_path, iteration=60, test_interval=20)
    run("fl_sim", path, "--job-dir=job", cwd=tmp_path)
    losses = [line["train"]["loss"] for line in rounds_of(tmp_path / "job")]
    assert len(losses) == 3 and losses[-1] < losses[0]
    weights = load_file(tmp_path / "job/model.safetensors")
    assert (
        sum(t.size for name, t in weights.items() if "running" not in name and "tracked" not in name)
        == parameters
    )


def test_the_order_of_layers_and_the_way_of_saving_change_nothing(tmp_path):
    model = idle.reducing()
    path = model.write(tmp_path / "m.dlmdl")
    clean = resolved(path)
    text = path.read_text().replace('"stride": 3', '"stride": "3", "group": null')
    for encoding, ending in [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]:
        path.write_bytes(text.replace("\n", ending).encode(encoding))
        assert resolved(path) == clean
    for seed in range(5):
        random.Random(seed).shuffle(model.layers)
        assert resolved(model.write(path)) == clean


def test_what_is_not_used_is_listed_once(tmp_path):
    model = small().add("relu", "Spare", links=["Conv.output"])
    model["Conv"]["attributes"]["strde"] = model["Fc"]["attributes"]["strde"] = 2
    log = run("fl_jobgen", model.write(tmp_path / "m.dlmdl", train_display=5), "--print").stderr
    assert [log.count(word) for word in ("\n", "strde", "layer Spare", "train_display")] == [1] * 4


@pytest.mark.parametrize(
    ("layer", "change", "words"),
    [
        ("Conv", {"type": "conw"}, ["layer Conv", "'conw'", "did you mean conv?"]),
        (
            "Conv",
            {"inputs": {"input": ["Fc.output"]}},
            ["layer Fc", "port input", "cycle", "Fc <- ReLU <- Conv <- Fc"],
        ),
        ("ReLU", {"inputs": {"input": ["ReLU.output"]}}, ["layer ReLU", "cycle"]),
        ("Fc", {"inputs": {"input": ["ReLV.output"]}}, ["layer Fc", "port input", "no layer ReLV", "ReLU?"]),
        ("Fc", {"inputs": {"input": ["ReLU.out"]}}, ["layer Fc", "ReLU.out,", "only output"]),
        ("Fc", {"inputs": {"input": ["ReLU"]}}, ["layer Fc", "Layer.port"]),
        ("Fc", {"inputs": {"input": ["Input.label"]}}, ["layer Fc", "Input.label"]),
        ("Fc", {"inputs": {}}, ["layer Fc", "port input has 0 links"]),
        ("Fc", {"name": "Conv"}, ["layer number 4", "Conv", "number 2"]),
        ("Fc", {"attributes": {}}, ["layer Fc", "num_output is missing"]),
        ("Fc", {"attributes": {"num_output": 9}}, ["layer Loss", "gets 9 from Fc", "need 10"]),
        ("Fc", {"attributes": {"num_output": 1e30}}, ["layer Fc", "num_output must be"]),
        (
            "Fc",
            {"attributes": {"num_output": 10, "initializer": {"bias": {"type": "x"}}}},
            ["initializer.bias.type"],
        ),
        (
            "Conv",
            {"attributes": {"num_output": 1, "kernel_size": [29, 3]}},
            ["layer Conv", "29x3", "1x28x28"],
        ),
        ("ReLU", {"type": "lstm"}, ["layer Fc", "static_rnn"]),
        ("Loss", {"type": "accuracy"}, ["layer Optimizer", "not a loss"]),
        (
            "Optimizer",
            {"attributes": {"lr": 1, "lr_scheduler": {"type": "poly"}}},
            ["lr_scheduler.type", "poly"],
        ),
    ],
)
def test_a_bad_layer_is_refused_with_its_place(layer, change, words, tmp_path):
    model = small()
    model[layer].update(change)
    refused("fl_jobgen", model.write(tmp_path / "m.dlmdl"), "--print", words=["m.dlmdl", *words])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{\r\n "layers": [\r\n  {"a": 1,}\r\n]}', ["m.dlmdl:3:11", "not valid JSON"]),
        (b'{"layers": [\n"caf\xe9"]}', ["m.dlmdl:2:", "UTF-8"]),
        (b"[]", ["object"]),
        (b"{}", ["layers"]),
        (b"", ["empty"]),
        (b" " * (5 << 20), ["limit of 4 MiB"]),
    ],
    ids=range(6),
)
def test_a_broken_file_is_refused(content, words, tmp_path):
    (tmp_path / "m.dlmdl").write_bytes(content)
    refused("fl_sim", "m.dlmdl", words=words, cwd=tmp_path)


def test_stacks_of_stacks_are_refused_quickly(tmp_path):
    model = Model(num_steps=28, hidden_size=2).add("rnn")
    for _ in range(40):
        model.add("multi_cells", num_cells=64)
    path = model.add("static_rnn").add("fc", num_output=10).end().write(tmp_path / "m.dlmdl")
    refused("fl_jobgen", path, "--print", words=["more than", "layers"], timeout=30)
