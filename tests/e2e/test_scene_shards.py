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


def job_labels(tmp_path, *settings):
    options = [word for setting in ("federation.trainers=2", *settings) for word in ("--set", setting)]
    run("fl_jobgen", "faster_rcnn_tiny", *options, cwd=tmp_path)
    return card_labels(tmp_path)
