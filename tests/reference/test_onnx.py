"""ONNX Runtime gives our outputs, for models of every kind and layer, at any batch size."""

import json
import os
import random
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads

import idle
import numpy as np
import onnx
import onnxruntime
import pytest
import yaml
from described import PICTURES, SESSIONS, describe, predict, predict_pictures, save_random, write_recipe
from federation import read_metrics
from support import read_split, run, run_json
from table_encoding import encode, hash_text, read_description, read_rows

TOLERANCE = 1e-4


def layers(text):
    return yaml.safe_load(f"[{text}]")


def export(model, *flags):
    """Gives a function from the inputs to the named outputs."""
    path = model.with_suffix(".onnx")
    told = run_json("fl_model", "export", model, "--onnx", path, *flags)
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    for ports, found in (told["inputs"], session.get_inputs()), (told["outputs"], session.get_outputs()):
        assert [(port["name"], port["shape"]) for port in ports] == [
            (port.name, port.shape) for port in found
        ]
    names = [port["name"] for port in told["outputs"]]
    return lambda **inputs: dict(zip(names, session.run(None, inputs), strict=True))


def assert_same_scores(theirs, ours):
    """`ours` are probabilities, whose logarithms are the logits less a constant."""
    np.testing.assert_allclose(theirs["probabilities"], ours, 0, TOLERANCE)
    logits = theirs["logits"] if theirs["logits"].shape[-1] > 1 else theirs["logits"] * [0, 1]
    ours = np.log(ours)
    assert np.ptp(ours, axis=0).max() > 10 * TOLERANCE, "the outputs hardly depend on the input"
    np.testing.assert_allclose(logits - logits[..., :1], ours - ours[..., :1], 0, TOLERANCE)


def check_pictures(folder, model, data=PICTURES, *flags):
    info = describe(folder, model, data)
    saved = save_random(folder, info)
    pixels, ours = predict_pictures(saved, info["card"]["input"])
    run_onnx = export(saved, *flags)
    assert_same_scores(run_onnx(images=pixels), ours)
    np.testing.assert_allclose(run_onnx(images=pixels[:1])["probabilities"], ours[:1], 0, TOLERANCE)


@pytest.mark.parametrize("name", ["mnist_cnn", "lenet", "mnist_mlp", "mnist_softmax"])
def test_a_built_in_classifier(tmp_path, name):
    check_pictures(tmp_path, {"name": name}, {"path": "absent/{id}"})


ANYWHERE = [
    "relu",
    "leaky_relu: 0.2",
    "elu: 0.7",
    "prelu",
    "prelu: false",
    "sigmoid",
    "tanh",
    "scale: -2.5",
    "dropout",
    "batch_norm: {eps: 0.1}",
    "{group_norm: 2, eps: 0.1}",
    "{lrn: 3, alpha: 0.9, k: 1.5}",
    "{lrn: 3, alpha: 0, k: 2}",
    "{lrn: 5, alpha: 0.9, beta: 1.25, within_channel: true}",
    "{conv: 4, kernel: 4, stride: 2, padding: same}",
    "{conv: 6, kernel: [1, 3], padding: [0, 1], groups: 3, bias: false}",
    "{linear: 4, bias: false}",
    "reshape: [2, 3, -1]",
    "flatten, tanh",
    "slice: {start: 1, end: -2}",
    "global_max_pool",
    "global_avg_pool",
    "{lstm: 7, forget_bias: 1, single_bias: true}",
    "{lstm: 7, layers: 2, sequence: true}",
    "gru: 7, rnn: 6",
    "{gru: 7, single_bias: true, sequence: true}, last_step",
    *(f"tanh, {join}: [stem, tanh1, stem]" for join in ("add", "multiply", "maximum")),
    *(f"tanh, {{concat: [stem, tanh1], axis: {axis}}}" for axis in (1, 2, 3)),
    *(f"reduce: {how}" for how in ("sum", "mean", "max", "abs_sum", "square_sum")),
]
ON_PICTURES = [
    "slice: {start: 2, axis: 2}",
    "slice: {end: 4, axis: -1}",
    "{reduce: mean, axis: [2, 3]}",
    "global_avg_pool: [4, 5]",
    *(
        f"{{{kind}_pool: {settings}}}"
        for kind in ("max", "avg")
        for settings in (
            "2",
            "3, stride: 2, padding: 1",
            "3, stride: 2, ceil: true",
            "[3, 4], stride: [2, 3], padding: 1, ceil: true",
            "2, stride: 4, padding: 1, ceil: true",
            "4, stride: 2, padding: same",
            "[12, 15]",
            "4, padding: 2",
        )
    ),
]
STEMS = {"pictures": "{conv: 6, kernel: 3, padding: 1, name: stem}", "vectors": "{linear: 6, name: stem}"}


@pytest.mark.parametrize(
    ("stem", "tested"),
    [("pictures", text) for text in ANYWHERE + ON_PICTURES] + [("vectors", text) for text in ANYWHERE],
)
def test_a_layer(tmp_path, stem, tested):
    check_pictures(tmp_path, layers(f"{STEMS[stem]}, {tested}, linear"))


def draw_window(draw, most_padding):
    kernel = [draw.randint(1, 4) for _ in range(2)]
    padding = draw.choice(["same", [draw.randint(0, most_padding(side)) for side in kernel]])
    return {"kernel": kernel, "stride": [draw.randint(1, 3) for _ in range(2)], "padding": padding}


@pytest.mark.parametrize("seed", range(20))
def test_random_windows_in_branches(tmp_path, seed):
    draw, entries = random.Random(seed), []
    for branch in range(4):
        entries += [
            {"type": "conv", "outputs": draw.choice([3, 16]), "inputs": "input"}
            | draw_window(draw, lambda side: side - 1),
            {"type": draw.choice(["max_pool", "avg_pool"]), "ceil": draw.random() < 0.7}
            | draw_window(draw, lambda side: side // 2),
            {"type": "flatten", "name": branch},
        ]
    check_pictures(tmp_path, [*entries, {"concat": [0, 1, 2, 3]}, "linear"])


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("{conv: 5, kernel: 3}, global_avg_pool", {}),
        ("linear: 10, reshape: [2, 5], {reduce: max, axis: 2}", {}),
        ("input: {divide_by: 1}, scale: 0.01, linear: 1, sigmoid", {"classes": 2}),
        ("linear", {"input": [3, 1, 1]}),
        ("{linear: 9, name: logits}, {tanh: , name: images}, {linear: , name: 'größe/Gemm_0 \"x\"'}", {}),
    ],
)
def test_unusual_ends(tmp_path, text, data):
    check_pictures(tmp_path, layers(text), PICTURES | data)


def test_weights_in_a_file_of_their_own(tmp_path):
    check_pictures(tmp_path, layers("linear: 300, linear"), PICTURES, "--external-data")
    assert (
        (tmp_path / "model.onnx").stat().st_size
        < 3000
        < 4 * 300 * 540
        < (tmp_path / "model.onnx.data").stat().st_size
    )


def test_a_trained_model_scores_alike_on_real_digits(tmp_path):
    mnist = Path(os.environ.get("FL_TEST_DATA", "")) / "mnist"
    if not mnist.is_dir():
        pytest.skip("needs real MNIST: set FL_TEST_DATA to a folder that holds mnist/")
    recipe = write_recipe(tmp_path, {"name": "lenet"}, {"path": str(mnist)}, rounds=1, local={"steps": 60})
    run("fl_sim", recipe, "--job-dir", tmp_path / "job")
    images, labels = read_split(mnist, "t10k")
    run_onnx = export(tmp_path / "job/model.safetensors")
    batches = np.array_split((images[:, None] / 255).astype(np.float32), 13)
    theirs = np.concatenate([run_onnx(images=batch)["probabilities"] for batch in batches])
    ours = read_metrics(tmp_path / "job")[-1]["test"]
    assert ours["accuracy"] > 0.7
    assert -np.log(theirs[np.arange(len(labels)), labels]).mean() == pytest.approx(ours["loss"], abs=1e-5)
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "job/model.onnx").metadata_props}
    assert (json.loads(metadata["flurry.model"])["name"], metadata["flurry.round"]) == ("lenet", "1")


def predict_next(model, labels, words):
    best = predict(model, "--top", 10_000, *words)[0]
    key = "item" if "items" in best else "word"
    found = {entry[key]: entry["probability"] for entry in best[f"{key}s"]}
    return [found[label] for label in labels]


@pytest.mark.parametrize(
    "model",
    [
        {"name": "gru4rec"},
        {"name": "gru4rec", "options": {"tied": True, "layers": 2, "dropout": 0.3, "negatives": 8}},
        layers(
            "embedding: 8, lstm: 8, add: [embedding1, lstm1], batch_norm, rnn: 9, linear: 6, tanh, linear"
        ),
        layers("embedding: 8, reshape: [2, 2, 2], gru: 6, reshape: [2, 3], scores"),
    ],
    ids=str,
)
def test_sessions_of_several_lengths_with_unknown_items(tmp_path, model):
    info = describe(tmp_path, model, SESSIONS)
    saved, labels = save_random(tmp_path, info), info["card"]["labels"]
    items, lengths = np.array([[3, 39, 0, 7, 7], [5, -1, 2, 0, 0], [11, -1, -1, -1, -1]]), np.array([5, 3, 1])
    sessions = [[labels[item] if item >= 0 else "new" for item in row] for row in items]
    ours = [predict_next(saved, labels, row[:length]) for row, length in zip(sessions, lengths, strict=True)]
    assert_same_scores(export(saved)(items=items, lengths=lengths), ours)
    each = export(saved, "--every-step")(items=items[:2, :4])
    ours = [[predict_next(saved, labels, row[: step + 1]) for step in range(4)] for row in sessions[:2]]
    assert_same_scores(each, ours)


def test_a_trained_model_of_text(tmp_path):
    (tmp_path / "train.txt").write_text("the cat sat on the mat\na dog ran to the cat\n" * 40)
    model = layers("embedding: 8, {lstm: 12, layers: 2, forget_bias: 1}, linear")
    data = {"path": str(tmp_path / "train.txt"), "format": "text", "num_steps": 8, "test": 0.2}
    training = {"rounds": 3, "local": {"optimizer": "adam", "lr": 0.03, "batch_size": 2}}
    run("fl_sim", write_recipe(tmp_path, model, data, **training), "--job-dir", tmp_path / "job")
    saved = tmp_path / "job/model.safetensors"
    labels = run_json("fl_model", "info", saved)["card"]["labels"]
    prompts = ["the cat sat", "a dog ran"]
    items = np.array([[labels.index(word) for word in f"<eos> {prompt}".split()] for prompt in prompts])
    ours = [predict_next(saved, labels, [prompt]) for prompt in prompts]
    assert_same_scores(export(saved)(items=items, lengths=np.array([4, 4])), ours)


COLUMNS = {
    "stamp": "number",
    "town": ["Oslo", "Bern", "Graz"],
    "shop": {"hash": 7},
    "income": {"log": True, "flag": True},
    "level": {"missing": [0, 99], "flag": True},
    "brand": {"hash": 11},
    "kind": ["x", "y"],
    "price": "number",
}


def write_table(path, seed):
    """`stamp` has a spread that float32 would lose."""
    draw, lines = random.Random(seed), [",".join(COLUMNS)]
    for _ in range(60):
        cells = [
            1_700_000_000 + draw.randrange(5),
            draw.choice(["Oslo", "Bern", "Graz", ""]),
            draw.choice(["a", "b", "c", ""]),
            draw.choice([draw.randint(-900, 9000), "", -9]),
            draw.choice([0, 99, -9, 1, 2.5, 4]),
            f"b{draw.randrange(9)}",
            draw.choice("xy"),
            round(draw.gauss(9000, 30), 2),
        ]
        lines.append(",".join(map(str, cells)))
    path.write_text("\n".join(lines) + "\n")


def table_inputs(description, rows):
    """As docs/onnx.md says."""
    kinds = {
        "number": ("numbers", lambda _, cell: float(cell or "nan")),
        "category": ("categories", lambda column, cell: column["values"].index(cell) if cell else -1),
        "hashed": ("buckets", lambda column, cell: hash_text(cell) % column["hash"] if cell else -1),
    }
    inputs = {}
    for column in description["columns"]:
        if column["name"] != description["label"] and column["type"] != "ignore":
            name, convert = kinds[column["type"]]
            inputs.setdefault(name, []).append([convert(column, row[column["name"]]) for row in rows])
    return {name: np.array(columns).T for name, columns in inputs.items()}


@pytest.mark.parametrize(
    ("model", "label", "ignored"),
    [
        ({"name": "linear"}, "town", ""),
        ({"name": "mlp"}, "price", ""),
        (
            layers("embedding: 3, concat: [input, embedding1], linear: 8, batch_norm, relu, linear: 1"),
            "kind",
            "",
        ),
        ({"name": "linear"}, "kind", "stamp town income level price"),
        ({"name": "linear"}, "kind", "town shop brand income level"),
        ({"name": "linear"}, "price", "stamp income level shop brand"),
    ],
    ids=str,
)
def test_a_trained_table_model_takes_the_rows_own_values(tmp_path, model, label, ignored):
    for site in range(2):
        write_table(tmp_path / f"site{site}.csv", site)
    columns = COLUMNS | dict.fromkeys(ignored.split(), "ignore")
    data = {
        "path": str(tmp_path / "site{id}.csv"),
        "label": label,
        "columns": columns,
        "missing": -9,
        "test": 0.2,
    }
    recipe = write_recipe(tmp_path, model, data, rounds=2, federation={"trainers": 2})
    run("fl_sim", recipe, "--job-dir", tmp_path / "job")
    saved = tmp_path / "job/model.safetensors"
    description, rows = read_description(saved), read_rows([tmp_path / "site0.csv"])
    answers = predict(saved, tmp_path / "site0.csv")
    raw = export(saved)(**table_inputs(description, rows))
    encoded = encode(description, [row | {label: row[label] or "Oslo"} for row in rows])
    inputs = {"features": encoded.features.astype(np.float32), "ids": encoded.ids}
    bare = export(saved, "--encoded")(**{name: values for name, values in inputs.items() if values.size})
    if label == "price":
        ours, scale = [[answer["value"]] for answer in answers], description["columns"][-1]
        np.testing.assert_allclose(raw["value"], ours, 0, TOLERANCE)
        np.testing.assert_allclose(
            bare["value"].astype(float) * scale["std"] + scale["mean"], ours, 0, TOLERANCE
        )
    else:
        for theirs in raw, bare:
            assert_same_scores(theirs, [answer["probabilities"] for answer in answers])


def check_dlmdl(folder, path):
    info = run_json("fl_model", "info", path, cwd=folder)
    saved, card = save_random(folder, info), info["card"]
    if card["input"] == "text":
        labels = [label for label in card["labels"] if not label.startswith("<unused")]  # which come last
        items = np.array([[2, 7, 3], [9, 4, 4]])
        ours = [predict_next(saved, labels, [" ".join(labels[item] for item in row)]) for row in items]
        items = np.insert(items, 0, labels.index("<eos>"), 1)
        theirs = export(saved)(items=items, lengths=np.array([4, 4]))
        theirs = {name: scores[:, : len(labels)] for name, scores in theirs.items()}
    else:
        pixels, ours = predict_pictures(saved, card["input"])
        theirs = export(saved)(images=pixels)
    assert_same_scores(theirs, ours)
    return info


@pytest.mark.parametrize("name", [name for name in idle.EXAMPLES if not name.endswith(("_dp", "_mp"))])
def test_an_example_of_idles(tmp_path, name):
    path = idle.example(name)
    idle.write_data(path, tmp_path)
    assert check_dlmdl(tmp_path, path)["parameters"] == idle.EXAMPLES[name]


@pytest.mark.parametrize("make", [idle.branching, idle.reducing, lambda: idle.recurrent("gru")])
def test_a_dlmdl_file(tmp_path, make):
    check_dlmdl(tmp_path, idle.prepare(make(), tmp_path))
