"""map_50 and map against pycocotools, for the same detections."""

import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

BUILD = Path(os.environ.get("FL_BUILD") or Path(__file__).resolve().parents[2] / "build").resolve()


def real_data(name):
    folder = Path(os.environ.get("FL_TEST_DATA") or "/absent") / "detection" / name
    if not folder.is_dir():
        pytest.skip(f"needs FL_TEST_DATA to hold detection/{name}/")
    return folder.resolve()


def coco_sample():
    return json.loads((real_data("tiny_coco") / "annotations/instances_val2017.json").read_text())


def bccd_test_split():
    """As COCO's JSON, numbered as `--detections` numbers it."""
    folder, names = real_data("bccd"), ["Platelets", "RBC", "WBC"]
    stems, annotations = (folder / "ImageSets/Main/test.txt").read_text().split(), []
    for number, stem in enumerate(stems, 1):
        for marked in ElementTree.parse(folder / f"Annotations/{stem}.xml").iter("object"):
            x0, y0, x1, y1 = (float(marked.findtext(f"bndbox/{k}")) for k in ("xmin", "ymin", "xmax", "ymax"))
            if x1 > x0 and y1 > y0:
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": number,
                        "category_id": names.index(marked.findtext("name")) + 1,
                        "bbox": [x0, y0, x1 - x0, y1 - y0],
                        "area": (x1 - x0) * (y1 - y0),
                        "iscrowd": 0,
                    }
                )
    return {
        "images": [{"id": number} for number in range(1, len(stems) + 1)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
        "annotations": annotations,
    }


def cocoeval(truth, results):
    index = COCO()
    index.dataset = {"info": {}, **truth}
    index.createIndex()
    scoring = COCOeval(index, index.loadRes([dict(result) for result in results]), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    precision = scoring.eval["precision"][:, :, :, 0, -1]
    by_class = {
        index.cats[category]["name"]: (precision[0, :, i].mean(), precision[:, :, i].mean())
        for i, category in enumerate(scoring.params.catIds)
        if precision[0, 0, i] >= 0
    }
    return scoring.stats[1], scoring.stats[0], by_class


def assert_agrees(ours, theirs, margin):
    map_50, map_all, by_class = theirs
    assert (ours["map_50"], ours["map"]) == pytest.approx((map_50, map_all), abs=margin)
    assert ours["by_class"].keys() == by_class.keys()
    for name, figures in ours["by_class"].items():
        assert (figures["map_50"], figures["map"]) == pytest.approx(by_class[name], abs=margin), name


def invent_detections(truth, seed, decimals):
    """Misses, repeats, loose boxes, wrong classes and boxes within crowds; the surest first."""
    random, results = np.random.default_rng(seed), []
    categories = [category["id"] for category in truth["categories"]]
    for marked in truth["annotations"]:
        x, y, width, height = marked["bbox"]
        for _ in range(random.integers(4, 8) if marked["iscrowd"] else random.integers(0, 3)):
            slip = random.uniform(0, 0.25)
            dx, dy, dw, dh = random.normal(0, slip, 4)
            part = 0.4 if marked["iscrowd"] else 1
            box = [x + dx * width, y + dy * height, width * part * np.exp(dw), height * part * np.exp(dh)]
            right = random.random() < 0.85
            results.append(
                {
                    "image_id": marked["image_id"],
                    "category_id": marked["category_id"] if right else int(random.choice(categories)),
                    "bbox": [round(value * 64) / 64 for value in box],  # exact in float32
                    "score": round(1 / (1 + np.exp(12 * slip - 2 - random.normal())), decimals),
                }
            )
    return sorted(results, key=lambda result: -result["score"])


def corners(marked):
    x, y, width, height = marked["bbox"]
    return [x, y, x + width, y + height]


@pytest.mark.parametrize("source", [coco_sample, bccd_test_split])
@pytest.mark.parametrize(("seed", "decimals"), [(1, 6), (2, 6), (3, 1)])
def test_invented_detections_score_as_in_pycocotools(tmp_path, source, seed, decimals):
    truth = source()
    results = invent_detections(truth, seed, decimals)
    label = {category["id"]: i for i, category in enumerate(truth["categories"])}
    pictures = {id: {"objects": [], "found": []} for id in sorted(image["id"] for image in truth["images"])}
    for marked in truth["annotations"]:
        row = [corners(marked), label[marked["category_id"]], 2 * marked["iscrowd"]]
        pictures[marked["image_id"]]["objects"].append(row)
    for result in results:
        row = [corners(result), label[result["category_id"]], result["score"]]
        pictures[result["image_id"]]["found"].append(row)
    listed = list(pictures.values())
    job = {
        "labels": [c["name"] for c in truth["categories"]],
        "sites": [listed[:9], listed[9:30], listed[30:]],
    }
    (tmp_path / "job.json").write_text(json.dumps(job))
    output = subprocess.check_output([BUILD / "tests/reference/scoring_driver", tmp_path / "job.json"])
    exact, pooled = map(json.loads, output.splitlines())
    theirs = cocoeval(truth, results)
    assert 0.1 < theirs[1] < theirs[0] < 0.9
    assert_agrees(exact, theirs, 1e-6)
    if decimals > 1:  # equal scores have no order in a histogram
        assert (pooled["map_50"], pooled["map"]) == pytest.approx(theirs[:2], abs=0.001)


@pytest.mark.parametrize(
    ("name", "source", "path", "rounds"),
    [
        ("bccd", bccd_test_split, ".", 50),
        ("tiny_coco", coco_sample, "annotations/instances_val2017.json", 160),
    ],
)
def test_eval_scores_its_own_detections_as_pycocotools_does(tmp_path, name, source, path, rounds):
    data = real_data(name) / path
    settings = [
        f"data.path={data}",
        f"rounds={rounds}",
        "data.flip=0",
        "evaluate.every=0",
        "local.device=cpu",
    ]
    settings += ["model.options={short_side: 96, long_side: 128, anchor_size: 10, region_samples: 32}"]
    flags = [word for setting in settings for word in ("--set", setting)]
    subprocess.run([BUILD / "bin/fl_sim", "faster_rcnn_tiny", *flags, "--job-dir", tmp_path], check=True)
    command = [BUILD / "bin/fl_model", "eval", tmp_path / "model.safetensors", "--data", data, "--json"]
    ours = json.loads(subprocess.check_output([*command, "--detections", tmp_path / "found.json"]))
    assert max(figures["map_50"] for figures in ours["by_class"].values()) > 0.2
    assert_agrees(ours, cocoeval(source(), json.loads((tmp_path / "found.json").read_text())), 0.001)
