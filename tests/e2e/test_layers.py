"""model.layers, and fl_model info on recipes."""

import re
import shutil

import numpy as np
import pytest
import yaml
from described import PICTURES, SESSIONS, describe, predict, predict_pictures, save_random, write_recipe
from federation import read_metrics
from safetensors.numpy import load_file
from support import ROOT, read_split, refused, run, run_json

MANUAL = ROOT / "docs/layers.md"
DIGITS = {"path": "absent/{id}"}


def layers(text):
    return yaml.safe_load(f"[{text}]")


def shapes(info):
    return {layer["name"]: layer["shape"] for layer in info["layers"]}


def simulate(folder, model, digits, name="job", **more):
    recipe = write_recipe(
        folder, model, {"path": str(digits)}, **{"rounds": 1, "federation": {"trainers": 2}} | more
    )
    run("fl_sim", recipe, "--job-dir", folder / name)
    return folder / name / "model.safetensors"


@pytest.mark.parametrize(
    "spelling",
    [
        "conv: {outputs: 4, kernel: 3}, relu, max_pool: 2, linear: 7, tanh, linear",
        "{conv: 4, kernel: [3, 3], padding: valid}, {relu: }, {pool: '2'}, fc: 7, tanh,"
        "{type: fc, outputs: 5}",
        "nn.Conv2d: {in_channels: 3, out_channels: 4, kernel_size: 3}, ReLU: {inplace: true},"
        "MaxPool2d: 2, Flatten,"
        "Linear: {in_features: 120, out_features: 7}, Tanh, Linear, LogSoftmax",
        "Input: [3, 12, 15], Conv2D: {filters: 4, kernel_size: 3, activation: relu},"
        "MaxPooling2D: {pool_size: 2},"
        "Flatten, Dense: {units: 7, activation: tanh}, Dense: {units: 5, activation: softmax}",
    ],
)
def test_each_spelling_gives_the_same_layers(tmp_path, spelling):
    found = [
        (layer["type"], layer["shape"], layer["parameters"])
        for layer in describe(tmp_path, layers(spelling))["layers"]
    ]
    assert found == [
        ("input", [3, 12, 15], 0),
        ("conv", [4, 10, 13], 112),
        ("relu", [4, 10, 13], 0),
        ("max_pool", [4, 5, 6], 0),
        ("linear", [7], 847),
        ("tanh", [7], 0),
        ("linear", [5], 40),
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mnist_softmax", "linear"),
        ("mnist_mlp", "linear: 200, relu, linear: 200, relu, linear"),
        (
            "lenet",
            "{conv: 20, kernel: 5}, relu, max_pool: 2, {conv: 50, kernel: 5}, relu, max_pool: 2, linear",
        ),
    ],
)
def test_a_built_in_model_trains_as_its_description_does(tmp_path, digits, name, text):
    built_in = load_file(simulate(tmp_path, {"name": name}, digits, "built_in"))
    described = load_file(simulate(tmp_path, layers(text), digits))
    assert {key: value.tobytes() for key, value in described.items()} == {
        key: value.tobytes() for key, value in built_in.items()
    }


def manual_examples():
    return [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.S)]


def test_the_manuals_examples_build_and_its_reference_is_the_programs(tmp_path):
    assert len(manual_examples()) >= 3
    for example in manual_examples():
        assert describe(tmp_path, example["model"], example.get("data", DIGITS))["parameters"] > 0
    assert run("fl_jobgen", "--layers").stdout in MANUAL.read_text()


def test_the_manuals_branches_learn_and_the_file_alone_scores_them(tmp_path, digits):
    model = simulate(
        tmp_path,
        manual_examples()[1]["model"],
        digits,
        rounds=4,
        local={"batch_size": 10, "optimizer": "adam", "lr": 0.003},
    )
    accuracy = read_metrics(tmp_path / "job")[-1]["test"]["accuracy"]
    planned = run_json("fl_model", "info", tmp_path / "job.yaml")
    model = shutil.move(model, tmp_path / "alone.safetensors")
    (tmp_path / "job.yaml").unlink()
    assert run_json("fl_model", "eval", model, "--data", digits)["accuracy"] == pytest.approx(accuracy)
    assert accuracy > 0.8
    assert run_json("fl_model", "info", model)["layers"] == planned["layers"]


def test_initialisers_and_penalties_reach_the_tensors(tmp_path, digits):
    text = """{linear: 300, init: {normal: 0.2, mean: 1}, bias_init: 0.5, bias_l2: 1000},
              {linear: 300, init: {type: uniform, min: -3, max: -1}, bias_init: 0.5, bias_l1: 1000},
              {linear: 100, init: msra}, {scale: 0}, linear"""
    weights = load_file(simulate(tmp_path, layers(text), digits, local={"steps": 1, "lr": 1e-4}))
    moments = [(weights[f"fc{i}.weight"].mean(), weights[f"fc{i}.weight"].std()) for i in (1, 2, 3)]
    np.testing.assert_allclose(moments, [(1, 0.2), (-2, 3**-0.5), (0, (2 / 300) ** 0.5)], atol=0.005)
    np.testing.assert_allclose([weights["fc1.bias"], weights["fc2.bias"]], [[0.45] * 300, [0.4] * 300], 1e-5)


def test_one_logit_is_the_second_of_two_classes(tmp_path):
    model = save_random(tmp_path, describe(tmp_path, layers("linear: 1, sigmoid"), PICTURES | {"classes": 2}))
    pixels, probabilities = predict_pictures(model, PICTURES["input"])
    weights = load_file(model)
    logits = pixels.reshape(3, -1) @ weights["fc1.weight"][0] + weights["fc1.bias"]
    np.testing.assert_allclose(probabilities[:, 1], 1 / (1 + np.exp(-logits)), 1e-5)
    assert predict(model, "--as-is", tmp_path / "0.png")[0]["class"] == (logits[0] > 0)


def assert_top_k(model, data, scores, labels):
    """The job and `eval` both count the labels that are among the two best scores."""
    ranks = (scores > scores[np.arange(len(labels)), labels, None]).sum(1)
    assert (ranks < 1).mean() < (ranks < 2).mean() < 1
    expected = pytest.approx({"accuracy": (ranks < 1).mean(), "top_k_accuracy": (ranks < 2).mean()})
    for found in read_metrics(model.parent)[-1]["test"], run_json("fl_model", "eval", model, "--data", data):
        assert {key: found[key] for key in ("accuracy", "top_k_accuracy")} == expected
    assert f"top_k_accuracy {(ranks < 2).mean():.4f}" in run("fl_model", "eval", model, "--data", data).stdout


def test_top_k_of_images(tmp_path, digits):
    model = simulate(tmp_path, layers("linear, loss: {top_k: 2}"), digits, local={"steps": 1, "lr": 1e-4})
    (images, labels), weights = read_split(digits, "t10k"), load_file(model)
    scores = images.reshape(len(labels), -1) / 255 @ weights["fc1.weight"].T + weights["fc1.bias"]
    assert_top_k(model, digits, scores, labels)


def test_top_k_of_rows(tmp_path):
    table, labels = tmp_path / "rows.csv", np.arange(60) % 5
    table.write_text("x,kind\n" + "".join(f"{i % 7}.5,{'abcde'[label]}\n" for i, label in enumerate(labels)))
    data = {"path": str(table), "test": str(table), "label": "kind"}
    recipe = write_recipe(tmp_path, layers("linear, loss: {top_k: 2}"), data, rounds=1)
    run("fl_sim", recipe, "--job-dir", tmp_path / "job")
    model = tmp_path / "job/model.safetensors"
    assert_top_k(model, table, np.array([row["probabilities"] for row in predict(model, table)]), labels)


CONV = "{conv: 4, kernel: 3, name: a}"
MISTAKES = [
    ([CONV, "{add: [input, a], name: sum}", "linear"], 1, ["layer sum", "4x10x13", "3x12x15"]),
    ([CONV, "multiply: [a, input]", "linear"], 1, ["layer multiply1", "4x10x13", "3x12x15"]),
    ([CONV, "concat: [a, input]", "linear"], 1, ["layer concat1", "4x10x13", "3x12x15", "only in channels"]),
    ([CONV, "{conv: 4, kernel: 11}", "linear"], 1, ["layer conv2", "4x10x13", "11x11"]),
    ([CONV, "reshape: [7, 7]", "linear"], 1, ["layer reshape1", "4x10x13", "1x7x7"]),
    ([CONV, "slice: {start: 2, end: 9}", "linear"], 1, ["layer slice1", "4x10x13", "7x10x13"]),
    ([CONV, "global_avg_pool: 3", "linear"], 1, ["layer pool1", "4x10x13", "4x3x3"]),
    ([CONV, "linear: {in_features: 500}"], 1, ["layer fc1", "500", "4x10x13", "520"]),
    ([CONV, "linear: 9"], 1, ["layer fc1", "9x1x1", "5x1x1"]),
    ([CONV, "linear: 9", "loss"], 1, ["layer fc1", "9x1x1", "5x1x1"]),
    ([CONV, "{conv: 6, kernel: 1, groups: 3}", "linear"], 1, ["layer conv2", "4", "3"]),
    ([CONV, "group_norm: 3", "linear"], 1, ["layer gn1", "4", "3"]),
    (["input: [1, 28, 28]", "linear"], 0, ["layer input", "1x28x28", "3x12x15"]),
    (["{input: [1, 28, 28], divide_by: 1}", "linear"], 0, ["layer input", "1x28x28", "3x12x15"]),
    ([CONV, "{input: a, outputs: 5}"], 1, ["layer 2", "no `type"]),
    (["{max_pool: 3, padding: 2}", "linear"], 0, ["layer pool1", "half its kernel"]),
    (["relu", "convv: 4"], 1, ["layer 2", 'did you mean "conv"']),
    (["{conv: 4, kernel: 3, input_shape: [28, 28, 1]}", "linear"], 0, ["comes from the data"]),
    (["{conv: 4, kernal: 3}", "linear"], 0, ["layer 1 (conv)", 'did you mean "kernel"']),
    (["conv: 4", "linear"], 0, ["kernel is missing"]),
    (["linear", "relu", "linear"], 0, ["layer fc1", "outputs is missing"]),
    (["linear: 2.5", "linear"], 0, ["whole number", "2.5"]),
    (["dropout: 1", "linear"], 0, ["layer dropout1"]),
    (["{linear: 3, units: 4}", "linear"], 0, ["outputs is given twice"]),
    (["{linear: 3, init: xaver}", "linear"], 0, ["init", 'did you mean "xavier"']),
    ([CONV, CONV, "linear"], 1, ["layer a", "another layer has this name"]),
    ([CONV, "{type: linear, inputs: fc1}"], 1, ["itself", "cycle"]),
    (["{type: relu, inputs: a}", CONV, "linear"], 0, ["reads a", "cycle"]),
    (["{linear: 3, name: stem}", "{type: linear, inputs: stme}"], 1, ["stme", "did you mean stem"]),
    ([CONV, "{type: linear, inputs: input}"], 0, ["layer a", "no layer reads it"]),
    ([CONV, "add", "linear"], 1, ["joins 2 to"]),
    (["linear: 5", "softmax", "linear"], 1, ["last entry"]),
    (["linear: 5", "loss", "relu"], 1, ["last entry"]),
    (['{linear: 5, name: "a\\nb"}'], 0, ["control character"]),
    (["[linear]"], 0, ["layer 1", "a mapping with `type`"]),
    (["linear: 60000000", "linear: 60000000", "linear"], 1, ["layer fc2", "limit"]),
]


@pytest.mark.parametrize(("entries", "blamed", "words"), MISTAKES, ids=lambda value: str(value)[:40])
def test_a_mistake_is_refused_with_its_line_and_layer(tmp_path, entries, blamed, words):
    recipe = tmp_path / "job.yaml"
    recipe.write_text(
        "model:\n  layers:\n"
        + "".join(f"    - {entry}\n" for entry in entries)
        + yaml.safe_dump({"data": PICTURES})
    )
    refused("fl_jobgen", recipe, "--print", words=[f"job.yaml:{3 + blamed}:", *words])


@pytest.mark.parametrize(
    ("model", "data", "words"),
    [
        ([], PICTURES, ["layers"]),
        (["relu"] * 1024 + ["linear"], PICTURES, ["1024"]),
        (["global_avg_pool"], PICTURES | {"classes": 3}, ["nothing to train"]),
        ({"name": "lenet", "layers": ["linear"]}, PICTURES, ["not both"]),
        ({"layers": ["linear"], "options": {"hidden": 3}}, PICTURES, ["model.options"]),
        (layers("embedding: 8, gru: 40"), SESSIONS, ["must end with"]),
        (layers("embedding: 8, gru: 9, scores: {tied: true}"), SESSIONS, ["layer scores1", "8 and 9"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_model_that_cannot_train_is_refused(tmp_path, model, data, words):
    refused("fl_model", "info", write_recipe(tmp_path, model, data), words=["job.yaml", *words])


def test_info_on_a_ready_made_recipe_needs_no_data_and_writes_nothing(tmp_path):
    info = run_json("fl_model", "info", "mnist_cnn", cwd=tmp_path)
    assert (info["parameters"], shapes(info)["pool2"]) == (1663370, [64, 7, 7])
    flops = {layer["name"]: layer["flops"] for layer in info["layers"]}
    assert (flops["conv2"], flops["fc1"]) == (2 * 64 * 14 * 14 * 32 * 25, 2 * 3136 * 512)
    assert info["flops"] == sum(flops.values())
    text = run("fl_model", "info", "lenet", "--set", "model.options.channels1=6", cwd=tmp_path).stdout
    assert re.search(r"^conv1 +conv +6x24x24 +156 +172800$", text, re.M)
    assert not list(tmp_path.iterdir())
    refused("fl_model", "info", "lenett", words=["lenett", "ready-made"], cwd=tmp_path)
    refused("fl_model", "info", "model.safetensors", "--set", "seed=1", words=["--set"], cwd=tmp_path)


def test_info_names_what_a_branch_reads(tmp_path):
    recipe = write_recipe(tmp_path, layers("{conv: 3, kernel: 1}, add: [input, conv1], linear"))
    assert re.search(
        r"^add1 +add +3x12x15 +0 +540 +input, conv1$", run("fl_model", "info", recipe).stdout, re.M
    )


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ({"name": "faster_rcnn_r18_fpn"}, {"path": "absent/{id}", "classes": ["a", "b", "c"]}),
        ({"name": "gru4rec", "options": {"tied": True, "layers": 2}}, SESSIONS),
        (layers("batch_norm, prelu, linear"), PICTURES),
    ],
)
def test_info_counts_each_parameter_once(tmp_path, model, data):
    info = describe(tmp_path, model, data)
    assert sum(layer["parameters"] for layer in info["layers"]) == info["parameters"]


def test_export_refuses_what_it_cannot_do_and_spares_the_model(tmp_path):
    model = save_random(tmp_path, describe(tmp_path, ["linear"]))
    before, target = model.read_bytes(), tmp_path / "new/model.onnx"
    (tmp_path / "link.onnx").symlink_to(model)
    refused("fl_model", "export", model, words=["--onnx FILE"])
    refused("fl_model", "export", model, "--onnx", tmp_path / "link.onnx", words=["the model itself"])
    (tmp_path / "other.safetensors").write_bytes(model.read_bytes())
    refused("fl_model", "export", model, "--onnx", tmp_path / "other.safetensors", words=["overwritten"])
    refused("fl_model", "export", model, "--onnx", tmp_path, words=["not a plain file"])
    refused("fl_model", "export", model, "--onnx", target, "--every-step", words=["sessions or text"])
    refused("fl_model", "export", model, "--onnx", target, "--encoded", words=["tables"])
    assert model.read_bytes() == before and not target.parent.exists()
    assert re.search(
        r"images +float32 +batch x 3 x 12 x 15", run("fl_model", "export", model, "--onnx", target).stdout
    )
    detector = describe(tmp_path, {"name": "faster_rcnn_tiny"}, {"path": "absent/{id}", "classes": ["a"]})
    refused("fl_model", "export", save_random(tmp_path, detector), "--onnx", target, words=["detector"])
