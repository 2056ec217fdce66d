"""Detectors in whole jobs, and in fl_model."""

import json
import re
import shutil

import numpy as np
import pytest
from federation import assignments, carries, read_metrics
from PIL import Image, ImageDraw
from safetensors.numpy import load_file
from support import refused, run, run_json, snapshot

CLASSES = ["disc", "plaque <é>"]
SMALL = {
    "model.options": {"short_side": 64, "long_side": 96, "anchor_size": 12, "channels": 8, "pyramid": 16}
    | {"hidden": 32, "region_samples": 32, "candidates": 60, "proposals": 40, "test_proposals": 20},
    "data.classes": CLASSES,
    "federation.trainers": 2,
}


def paint(random, classes):
    """A picture of any size and orientation with up to two objects side by side, and their boxes."""
    width = int(random.integers(100, 400))
    height = int(width * random.uniform(0.7, 1.3))
    picture = Image.fromarray(random.integers(90, 160, (height, width, 3), np.uint8))
    objects = []
    for half in np.flatnonzero(random.random(2) < 0.75):
        across, down = (random.uniform(0.28, 0.45, 2) * width).astype(int).tolist()
        left = int(half * width / 2 + random.integers(width // 2 - across))
        top = int(random.integers(height - down))
        name, box = str(random.choice(classes)), (left, top, left + across, top + down)
        if name == "disc":
            ImageDraw.Draw(picture).ellipse(box, "red")
        else:
            ImageDraw.Draw(picture).rectangle(box, "blue")
        objects.append((name, box))
    return picture, objects


def write_voc(folder, train, test, seed, classes=CLASSES):
    """Gives each picture's objects by its stem."""
    random, truth = np.random.default_rng(seed), {}
    for name in ("JPEGImages", "Annotations", "ImageSets/Main"):
        (folder / name).mkdir(parents=True)
    for split, count in (("trainval", train), ("test", test)):
        stems = [f"{split}{seed}_{i}" for i in range(count)]
        (folder / f"ImageSets/Main/{split}.txt").write_text("".join(f"{stem}\n" for stem in stems))
        for stem in stems:
            picture, truth[stem] = paint(random, classes)
            picture.save(folder / f"JPEGImages/{stem}.jpg")
            marks = "".join(
                f"<object><name>{name.replace('<', '&lt;')}</name><bndbox><xmin>{box[0]}</xmin>"
                f"<ymin>{box[1]}</ymin><xmax>{box[2]}</xmax><ymax>{box[3]}</ymax></bndbox></object>"
                for name, box in truth[stem]
            )
            (folder / f"Annotations/{stem}.xml").write_text(f"<annotation>{marks}</annotation>", "utf-8")
    return truth


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A job that has learnt the shapes: its folder, and the objects of the pictures in data/."""
    folder = tmp_path_factory.mktemp("detector")
    truth = write_voc(folder / "data", 120, 24, seed=1)
    settings = SMALL | {"data.path": "data", "rounds": 100, "evaluate.every": 50}
    run("fl_sim", "faster_rcnn_tiny", *assignments(settings), "--job-dir", "job", cwd=folder, timeout=600)
    return folder, truth


@pytest.fixture
def model(trained):
    return trained[0] / "job/model.safetensors"


def overlap(a, b):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def test_a_round_reports_what_eval_finds_on_the_pooled_test_set(trained, model):
    last = read_metrics(trained[0] / "job")[-1]
    exact = run_json("fl_model", "eval", model, "--data", trained[0] / "data")
    assert exact["map_50"] > 0.8
    assert last["test"] == pytest.approx({"map_50": exact["map_50"], "map": exact["map"]}, abs=0.001)
    assert last["test_samples"] == exact["samples"] == 24
    assert list(last["test_by_class"]) == CLASSES
    for name in CLASSES:
        assert last["test_by_class"][name] == pytest.approx(exact["by_class"][name], abs=0.002)
    parts = [value for name, value in last["train"].items() if name != "loss"]
    assert len(parts) == 4 and sum(parts) == pytest.approx(last["train"]["loss"], rel=1e-5)
    table = run("fl_model", "eval", model, "--data", trained[0] / "data").stdout
    assert f"map_50 {exact['map_50']:.4f}" in table and CLASSES[1] in table


def test_predict_gives_boxes_in_the_pictures_own_pixels(trained, model, tmp_path):
    folder, truth = trained
    pictures = sorted((folder / "data/JPEGImages").glob("test*"))
    results = list(
        map(json.loads, run("fl_model", "predict", model, *pictures, "--json").stdout.splitlines())
    )
    found = [
        any(seen["label"] == name and overlap(seen["box"], box) > 0.5 for seen in result["objects"])
        for path, result in zip(pictures, results, strict=True)
        for name, box in truth[path.stem]
    ]
    assert np.mean(found) > 0.7
    assert [(r["width"], r["height"]) for r in results] == [Image.open(path).size for path in pictures]
    lines = run("fl_model", "predict", model, *pictures).stdout.splitlines()
    assert [line.split("\t")[1] for line in lines] == [
        seen["label"] for r in results for seen in r["objects"]
    ]

    run("fl_model", "eval", model, "--data", folder / "data", "--detections", tmp_path / "found.json")
    scores = [row["score"] for row in json.loads((tmp_path / "found.json").read_text())]
    everything = run("fl_model", "predict", model, *pictures, "--json", "--min-score", 0).stdout.splitlines()
    assert sorted(scores) == sorted(
        seen["score"] for line in everything for seen in json.loads(line)["objects"]
    )


def test_drawings_mark_the_boxes_and_replace_no_input(trained, model, tmp_path):
    folder, truth = trained
    stem = next(stem for stem, objects in truth.items() if len(objects) == 2)
    original = Image.open(folder / f"data/JPEGImages/{stem}.jpg")
    original.save(tmp_path / "x.png")
    turned = Image.Exif()
    turned[0x0112] = 6
    original.rotate(90, expand=True).save(tmp_path / "x.jpg", exif=turned, quality=95)
    before = snapshot(tmp_path)
    output = run("fl_model", "predict", model, "x.png", "x.jpg", "--draw", ".", "--json", cwd=tmp_path).stdout
    results = list(map(json.loads, output.splitlines()))
    assert [result["drawing"] for result in results] == ["./x-2.png", "./x-3.png"]
    assert before.items() < snapshot(tmp_path).items()
    assert all(Image.open(tmp_path / result["drawing"]).size == original.size for result in results)
    changed = (np.asarray(Image.open(tmp_path / "x-2.png")) != np.asarray(original)).any(2)
    assert results[0]["objects"] and changed.mean() < 0.3
    for seen in results[0]["objects"]:
        left, top, _, bottom = (round(value) for value in seen["box"])
        assert changed[top + 1 : bottom - 1, max(left - 1, 0) : left + 1].any(1).all()


def test_bad_input_to_the_model_tool_is_named(trained, model, tmp_path, make_job):
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8\xff\xe0 not a picture")
    refused("fl_model", "predict", model, tmp_path / "broken.jpg", words=["broken.jpg"])
    write_voc(tmp_path / "other", 1, 6, seed=2, classes=["lorry"])
    refused("fl_model", "eval", model, "--data", tmp_path / "other", words=["lorry"])
    classifier = make_job({"rounds": 1}).simulate() / "model.safetensors"
    refused("fl_model", "predict", classifier, "x.png", "--draw", tmp_path, words=["--draw", "detectors"])


def test_eval_needs_only_the_split_that_it_scores(trained, model, tmp_path):
    data = shutil.copytree(trained[0] / "data", tmp_path / "data")
    for picture in data.glob("JPEGImages/trainval*"):
        picture.unlink()
    whole = run_json("fl_model", "eval", model, "--data", trained[0] / "data")
    assert run_json("fl_model", "eval", model, "--data", data) == whole
    refused("fl_model", "eval", model, "--data", data, "--split", "all", words=["trainval1_0", "missing"])


def test_data_with_no_test_split_says_what_to_do(model, tmp_path):
    write_voc(tmp_path / "data", 4, 0, seed=2)
    refused("fl_model", "eval", model, "--data", tmp_path / "data", words=["no test split", "--split all"])
    settings = SMALL | {"data.path": "data", "rounds": 1}
    assert "data.test" in run("fl_sim", "faster_rcnn_tiny", *assignments(settings), cwd=tmp_path).stderr


def test_sites_with_only_a_test_split_are_told_how_to_train_on_it(tmp_path):
    for site in (0, 1):
        write_voc(tmp_path / str(site), 0, 2, seed=site)
    settings = assignments(SMALL | {"data.path": "./{id}"})
    assert "name its list" in run("fl_sim", "faster_rcnn_tiny", *settings, cwd=tmp_path, status=2).stderr


def test_detections_of_both_splits_give_each_picture_its_own_id(model, tmp_path):
    stems = write_voc(tmp_path, 3, 3, seed=2)
    run("fl_model", "eval", model, "--data", tmp_path, "--split", "all", "--detections", tmp_path / "found")
    found = {(row["image_id"], row["file_name"]) for row in json.loads((tmp_path / "found").read_text())}
    assert len(found) > 3
    assert found <= {(number, f"{stem}.jpg") for number, stem in enumerate(stems, 1)}


def detection_job(make_job, recipe="faster_rcnn_tiny", settings=None):
    """Site 1 has never seen a plaque."""
    job = make_job(shards=(0, 0))
    shutil.rmtree(job.folder / "data")
    write_voc(job.folder / "data/0", 7, 3, seed=3)
    write_voc(job.folder / "data/1", 4, 2, seed=4, classes=["disc"])
    job.recipe = recipe
    job.generate(SMALL | {"evaluate.every": 2} | (settings or {}))
    return job


@pytest.mark.threads
def test_real_processes_and_a_crash_give_the_simulators_bytes(make_job):
    job = detection_job(make_job, settings={"rounds": 12, "federation.servers": 2, "local.batch_size": 2})
    job.start().await_round(3)
    job.kill(*job.roles)
    job.start().wait().assert_undisturbed()
    assert re.search(r"training data: \d+ objects? in 4 pictures", job.log("trainer1"))
    assert job.metrics()[-1]["test"] == read_metrics(job.folder / "undisturbed")[-1]["test"]


def test_a_broken_picture_is_named_before_training(make_job):
    job = detection_job(make_job)
    picture = job.folder / "data/1/JPEGImages/trainval4_2.jpg"
    picture.write_bytes(picture.read_bytes()[:-900])
    job.start("trainer1").wait(status=2)
    assert "trainval4_2.jpg" in job.log("trainer1")


def test_a_resnet_averages_its_statistics_and_sends_no_frozen_tensor(make_job):
    options = {"short_side": 64, "long_side": 64, "pyramid": 16, "hidden": 16, "region_samples": 8}
    frozen = ["backbone.body.conv1.*", "backbone.body.layer[234].*"]
    settings = {"model.options": options, "model.frozen": frozen, "rounds": 1, "local.steps": 1}
    job = detection_job(make_job, "faster_rcnn_r18_fpn", settings | {"model.weights": None})
    first = load_file(job.simulate() / "model.safetensors")
    second = load_file(job.simulate(settings={"rounds": 2}) / "model.safetensors")
    kept = {name for name in first if re.match(r"backbone\.body\.(conv1|layer[234])\.", name)}
    assert all(np.array_equal(first[name], second[name]) for name in kept)
    variance = "backbone.body.layer1.0.bn1.running_var"
    assert not np.array_equal(first[variance], second[variance]) and second[variance].min() > 0
    shared = sum(tensor.nbytes for name, tensor in first.items() if name not in kept)
    assert carries(
        read_metrics(job.folder / "undisturbed")[-1]["bytes_up"], 2 * shared, 2 * (1 + shared // 2**20)
    )
