"""LEAF data, from the reader to predict."""

import gzip
import json
import os
import tarfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from federation import read_metrics
from labelled import linear_loss, linear_probabilities, read_leaf, simulate, write_leaf, write_writers
from PIL import Image, ImageOps
from support import make_digits, refused, run, run_json

NATURAL = {"data.partition": "natural", "federation.trainers": 3, "local.batch_size": 10, "local.lr": 0.01}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaf")
    data = write_writers(folder / "data")
    return data, *simulate(folder, "mnist_softmax", NATURAL | {"data.path": str(data), "rounds": 25})


def test_the_figures_are_numpys_on_what_json_reads(trained):
    data, model, test = trained
    users = read_leaf(data / "test").values()
    loss = linear_loss(
        model, [x for user in users for x in user["x"]], [y for user in users for y in user["y"]]
    )
    assert test["loss"] == pytest.approx(loss, rel=1e-4)
    assert run_json("fl_model", "eval", model, "--data", data)["loss"] == pytest.approx(loss, rel=1e-4)
    assert test["accuracy"] > 0.7


def test_a_natural_split_gives_each_writer_its_own_samples_and_the_same_model(trained, tmp_path):
    data, model, _ = trained
    run("fl_data", "split", data, "--partition", "natural", "--out", tmp_path / "shards")
    for split in "train", "test":
        for node, (name, user) in enumerate(read_leaf(data / split).items()):
            assert read_leaf(tmp_path / f"shards/{node}/{split}") == {name: user}
    schema = yaml.safe_load((tmp_path / "shards/schema.yaml").read_text())
    assert (schema["format"], schema["pictures"], schema["nodes"]) == ("leaf", "dark_on_light", 3)
    settings = NATURAL | {"data.path": f"{tmp_path}/shards/{{id}}", "data.partition": "none", "rounds": 25}
    assert simulate(tmp_path, "mnist_softmax", settings, "--processes")[0].read_bytes() == model.read_bytes()


@pytest.mark.parametrize("seed", range(3))
def test_any_split_keeps_every_sample_with_its_writer(tmp_path, seed):
    random = np.random.default_rng(seed)
    users = {
        f'wr"iter é{i}': (random.integers(0, 256, (n, 3, 3)), random.integers(0, 300, n))
        for i, n in enumerate(random.integers(1, 9, 4))
    }
    write_leaf(tmp_path / "data/train/a.json", users)
    out = tmp_path / "shards"
    for nodes, partition in (40, "iid"), (3, "dirichlet"):  # the first leaves shards empty
        run("fl_data", "split", tmp_path / "data", "--nodes", nodes, "--partition", partition, "--out", out)
        found = [
            (name, y, x)
            for node in range(nodes)
            for name, user in read_leaf(out / f"{node}/train").items()
            for x, y in zip(user["x"], user["y"], strict=True)
        ]
        assert sorted(found) == sorted(
            (name, y, (x.ravel() / 255).tolist())
            for name, user in users.items()
            for x, y in zip(*user, strict=True)
        )
        assert run_json("fl_data", "inspect", out)["train"] == len(found)


def test_predict_keeps_dark_ink_on_white_and_turns_the_opposite_round(trained, tmp_path):
    _, model, _ = trained
    digit = 255 - make_digits(1, seed=5)[0][0]
    picture = Image.fromarray(digit)
    picture.save(tmp_path / "same.png")
    found = run_json("fl_model", "predict", model, tmp_path / "same.png")["probabilities"]
    assert found == pytest.approx(linear_probabilities(model, [digit / 255])[0], abs=1e-5)
    large = picture.resize((280, 280), Image.Resampling.NEAREST)
    large.save(tmp_path / "dark.png")
    ImageOps.invert(large).save(tmp_path / "light.png")
    dark, light = (
        run_json("fl_model", "predict", model, tmp_path / name) for name in ("dark.png", "light.png")
    )
    assert dark["probabilities"] == pytest.approx(light["probabilities"], abs=1e-5)
    # FEMNIST's characters are 11 pixels large, and centred. The blank frame shows which way round it is.
    mark = ImageOps.invert(large).crop(ImageOps.invert(large).getbbox())
    side = round(max(mark.size) * 28 / 11)
    frame = Image.new("L", (side, side))
    frame.paste(mark, ((side - mark.width) // 2, (side - mark.height) // 2))
    ink = np.asarray(frame.resize((28, 28), Image.Resampling.BOX), float)
    assert dark["probabilities"] == pytest.approx(
        linear_probabilities(model, [1 - ink / ink.max()])[0], abs=0.03
    )


def test_other_spellings_of_a_file_read_alike(tmp_path):
    clean = '{"users": ["a"], "user_data": {"a": {"x": [[1.0, 0.2, 0.0, 1.0]], "y": [3]}}}'
    other = '{"user_data": {"b": {"y": [], "x": []},\r\n'
    other += '"a": {"y": [3.0], "id": [[1]], "x": [[[1, 2e-1], [0, 1]]]}}}'
    forms = {
        "a.json": clean.encode(),
        "b.json": other.encode("utf-16"),
        "c.json.gz": gzip.compress(clean.encode()),
    }
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content)
        run("fl_data", "split", tmp_path / name, "--nodes", 1, "--out", tmp_path / "out")
        assert read_leaf(tmp_path / "out/0/train") == json.loads(clean)["user_data"]


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ('{"x": [[1, 1, 1, 1]], "y": [1, 2]}', ["user 'a'", "1 samples", "2 labels"]),
        ('{"x": [[1, 1, 1, 1], [1]], "y": [1, 2]}', ["sample 1 has 1 values"]),
        ('{"x": [[1, 1, 1]], "y": [1]}', ["3 values", "square"]),
        ('{"x": [[1, 255, 1, 1]], "y": [1]}', ["255", "from 0 to 1"]),
        ('{"x": ["to be or not"], "y": ["t"]}', ["FEMNIST", "texts"]),
        ('{"x": [[1]], "y": [-1]}', ["whole number"]),
        ('{"x": [[1]], "y": [1e9]}', ["out of range"]),
        ('{"x": [[1, 1', ["user 'a'", "damaged JSON"]),
        ('{"z": ' + "[" * 100, ["nested"]),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, user, words):
    (tmp_path / "a.json").write_text('{"users": ["a"],\n"user_data": {"a": ' + user + "}}")
    refused("fl_data", "inspect", tmp_path / "a.json", words=["a.json:2", *words])


def test_a_file_larger_than_memory_is_streamed(tmp_path):
    sample = "[" + ",".join(["1.0" + " " * 100] * 784) + "]"
    with open(tmp_path / "big.json", "w") as file:
        file.write('{"user_data": {"a": {"y": [' + ",".join(["1"] * 1000) + '], "x": [' + sample)
        file.writelines("," + sample for _ in range(999))
        file.write("]}}}")
    assert run_json("fl_data", "inspect", tmp_path / "big.json", memory_mib=48)["train"] == 1000


def test_the_femnist_recipe_learns(tmp_path):
    archives = list(Path(os.environ.get("FL_TEST_DATA", "/none")).glob("femnist/*.tar.gz"))
    if not archives:
        pytest.skip("needs FEMNIST: set FL_TEST_DATA to a folder that holds femnist/")
    refused("fl_data", "inspect", archives[0].parent, words=["unpack", archives[0].name])
    data = tmp_path / "data/femnist"
    with tarfile.open(archives[0]) as archive:
        for member in archive:
            (data / member.name).parent.mkdir(parents=True, exist_ok=True)
            (data / member.name).write_bytes(archive.extractfile(member).read())
    found = run_json("fl_data", "inspect", data)
    assert (found["train"], found["test"], found["classes"]) == (14640, 1677, 62)
    assert found["shards"][0]["train"]["writers"] == 105
    run("fl_sim", "femnist", "--set", "rounds=5", cwd=tmp_path, timeout=600)
    assert (
        read_metrics(tmp_path / "runs/femnist")[-1]["test"]["accuracy"] > 0.2
    )  # the commonest class has 0.06
