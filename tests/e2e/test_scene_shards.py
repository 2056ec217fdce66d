"""Splitting VOC and COCO data, and the classes that a job takes from it."""

import json
import shutil

import pytest
import yaml
from annotated import (
    CAT,
    CROWD,
    DIFFICULT,
    PLAIN,
    contents,
    real,
    save,
    split,
    write,
    write_coco,
    write_voc,
    xml,
)
from PIL import Image
from safetensors import safe_open
from support import refused, run, run_json, snapshot

NAMES = ["007", "R&D <é>", "cat", "yes"]


def scenes(first, count, kind):
    """Only the first picture has the first class, and every fifth has no object."""
    return {
        f"p{number}": [
            [NAMES[number and 1 + (number + k) % 3], k + 0.1, 2.37, 20.3 + k, 31, kind if k == 2 else PLAIN]
            for k in range((number + 1) % 5)
        ]
        for number in range(first, first + count)
    }


def make_voc(root):
    train, test = scenes(0, 14, DIFFICULT), scenes(14, 6, DIFFICULT)
    return write_voc(root, train | test, trainval=train, test=test)


def make_coco(root):
    for name, part in [("train2017", scenes(0, 14, CROWD)), ("val2017", scenes(14, 6, CROWD))]:
        part = {f"{stem}.jpg": objects for stem, objects in part.items()}
        write_coco(
            root / f"annotations/instances_{name}.json",
            root / name,
            part,
            dict(zip(NAMES, [1, 5, 44, 90], strict=True)),
        )
    return root


@pytest.fixture(params=[make_voc, make_coco])
def source(request, tmp_path):
    return request.param(tmp_path / "source")


@pytest.mark.parametrize(("partition", "nodes"), [("iid", 3), ("shards", 3), ("dirichlet", 3), ("iid", 16)])
def test_shards_stand_alone_and_hold_every_picture_once(source, tmp_path, partition, nodes):
    expected = [contents([source], name) for name in ("train", "test")]
    shards = split(source, tmp_path / "out", nodes, "--partition", partition)
    assert yaml.safe_load((tmp_path / "out/schema.yaml").read_text())["classes"] == NAMES
    shutil.rmtree(source)
    moved = [shutil.move(shard, tmp_path / f"site{shard.name}") for shard in shards]
    assert [contents(moved, name) for name in ("train", "test")] == expected
    assert all(run_json("fl_data", "inspect", site)["labels"] == NAMES for site in moved)


@pytest.mark.parametrize(
    ("name", "parts"), [("bccd", {"train": "train", "test": "test"}), ("tiny_coco", {"train": "test"})]
)
def test_real_data_comes_back_from_its_shards(tmp_path, name, parts):
    shards = split(real(name), tmp_path, 2)
    for ours, theirs in parts.items():
        assert contents(shards, ours) == contents([real(name)], theirs)


def test_coco_shards_keep_the_category_ids(tmp_path):
    shard = split(make_coco(tmp_path / "source"), tmp_path / "out", 2)[1]
    document = json.loads((shard / "annotations/instances_test.json").read_text())
    assert [category["id"] for category in document["categories"]] == [1, 5, 44, 90]


def test_awkward_names_and_turned_pictures_survive(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 8
    names = [
        "x/a.jpg",
        "y/a.jpg",
        "y/A.png",
        "x/a-1.jpg",
        "x/b 1.jpg",
        "x/c .jpg",
        "x/d.xml e.jpg",
        "x/&<.jpg",
    ]
    for index, name in enumerate(names):
        save(tmp_path / "source" / name, **({"exif": turned} if index % 2 else {}))
        write(tmp_path / f"source/{index}.xml", xml([["cat", index, *CAT[2:]]]))
    listed = write(tmp_path / "source/all.txt", "".join(f"{name} {i}.xml\n" for i, name in enumerate(names)))
    assert contents(split(listed, tmp_path / "out", 1), "train") == contents([listed], "train")


def test_splitting_again_replaces_only_what_it_wrote(source, tmp_path):
    out = tmp_path / "out"
    split(source, tmp_path / "fresh", 2)
    split(make_voc(tmp_path / "other"), out, 4)
    notes = write(out / "3/notes.txt", "mine")
    write(out / ".fl_data.partial/0/label_list.txt", "left by a crash\n")
    split(source, out, 2)
    assert snapshot(out) == snapshot(tmp_path / "fresh") | {"3/notes.txt": notes.read_bytes()}
    refused("fl_data", "split", out / "0", "--nodes", 2, "--out", out, words=["its own input"])
    added = save(min(out.glob("1/**/*.jpg")).with_name("mine.jpg"))
    before = snapshot(out)
    refused("fl_data", "split", source, "--nodes", 1, "--out", out, words=[added, "did not write it"])
    assert snapshot(out) == before


def test_a_printed_schema_describes_the_data(source):
    write(source / "schema.yaml", run("fl_data", "inspect", source, "--schema").stdout)
    assert run_json("fl_data", "inspect", source)["labels"] == NAMES
    write(source / "schema.yaml", (source / "schema.yaml").read_text().replace("cat", "cats"))
    refused("fl_data", "inspect", source, words=["'cat'", "perhaps to 'cats'"])


def test_a_list_of_classes_fixes_their_order(source, tmp_path):
    names = ["absent", *reversed(NAMES)]
    split(source, tmp_path / "out", 2, "--classes", write(tmp_path / "names.txt", "\n".join(names)))
    assert run_json("fl_data", "inspect", tmp_path / "out")["labels"] == names


def test_pictures_with_no_class_at_all_cannot_be_split(tmp_path):
    write_voc(tmp_path, {"a": []})
    refused(
        "fl_data",
        "split",
        tmp_path,
        "--nodes",
        1,
        "--out",
        tmp_path / "out",
        words=["no picture has an object"],
    )


def detector(folder, *settings):
    """The arguments for a job of two trainers."""
    recipe = (
        "model: {name: faster_rcnn_tiny, options: {short_side: 32}}\nfederation: {trainers: 2}\nrounds: 1\n"
    )
    return [
        write(folder / "job.yaml", recipe),
        *(word for setting in settings for word in ("--set", setting)),
    ]


def job_labels(folder, *settings):
    run("fl_jobgen", *detector(folder, *settings), cwd=folder)
    return json.loads((folder / "fl_job_config/trainer1/role.json").read_text())["model"]["labels"]


def test_a_job_takes_its_classes_from_the_schema_without_the_shards(source, tmp_path):
    for shard in split(source, tmp_path / "out", 2):
        shutil.rmtree(shard)
    assert job_labels(tmp_path, "data.path=out/{id}") == NAMES
    assert job_labels(tmp_path, "data.path=out/{id}", "data.classes=4") == NAMES
    refused(
        "fl_jobgen",
        *detector(tmp_path, "data.path=out/{id}", "data.classes=5"),
        words=["names 4 classes"],
        cwd=tmp_path,
    )


def test_a_job_takes_its_classes_from_the_recipe_or_a_list(tmp_path):
    lists = "data.path=lists/train{id}.txt"
    refused("fl_jobgen", *detector(tmp_path, lists), words=["data.classes", "label_list.txt"], cwd=tmp_path)
    write(tmp_path / "lists/label_list.txt", "pear\napple\n")
    assert job_labels(tmp_path, lists) == job_labels(tmp_path, "data.path=lists/all.txt") == ["pear", "apple"]
    assert job_labels(tmp_path, lists, "data.classes=[cat]") == ["cat"]
    write(tmp_path / "one.txt", "raccoon\r\n".encode("utf-16"))
    assert job_labels(tmp_path, lists, "data.classes=one.txt") == ["raccoon"]
    refused(
        "fl_jobgen",
        *detector(tmp_path, lists, "data.classes=[a, a]"),
        words=["'a' is listed twice"],
        cwd=tmp_path,
    )
    refused("fl_jobgen", "lenet", "--set", "data.classes=one.txt", words=["at least two"], cwd=tmp_path)


def test_a_simulation_pools_the_classes_of_sites_in_different_formats(tmp_path):
    write_voc(tmp_path / "site0", {"a": [CAT]})
    write_coco(tmp_path / "site1/boxes.json", tmp_path / "site1", {"b.jpg": [["yak", *CAT[1:]]]}, {"yak": 1})
    arguments = detector(tmp_path, "data.path=site{id}")
    run("fl_sim", *arguments, cwd=tmp_path)
    with safe_open(tmp_path / "runs/job/model.safetensors", "np") as model:
        assert json.loads(model.metadata()["flurry.model"])["labels"] == ["cat", "yak"]
    failed = run("fl_sim", *arguments, "--set", "data.classes=[cat]", "--fresh", status=2, cwd=tmp_path)
    assert (
        "boxes.json" in failed.stderr and "'yak' is not among the classes of the job (cat)" in failed.stderr
    )
