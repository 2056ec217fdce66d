"""Reading COCO data."""

import gzip
import json

import numpy as np
import pytest
from annotated import CAT, CROWD, coco, counts, objects_of, read, real, save, stems, write, write_coco
from support import refused, run_json

HERD = ["dog", 0.25, 1.5, 40.75, 31, CROWD]
SCENES = {"a.jpg": [CAT, HERD], "b.jpg": []}


@pytest.fixture
def file(tmp_path):
    return write_coco(tmp_path / "boxes.json", tmp_path / "images", SCENES)


def test_real_coco_reads_as_json_reads_it():
    root = real("tiny_coco")
    document = json.loads((root / "annotations/instances_val2017.json").read_text())
    names = {category["id"]: category["name"] for category in document["categories"]}
    for scene, image in zip(read(root)["test"], document["images"], strict=True):
        assert (scene["id"], scene["size"]) == (image["id"], [image["width"], image["height"]])
        own = [each for each in document["annotations"] if each["image_id"] == image["id"]]
        for (name, left, top, right, bottom, kind), given in zip(scene["objects"], own, strict=True):
            assert (name, kind) == (names[given["category_id"]], CROWD * given["iscrowd"])
            np.testing.assert_allclose([left, top, right - left, bottom - top], given["bbox"], atol=1e-3)
    assert {"objects": 382, "empty_pictures": 2}.items() <= counts(root, "test").items()


@pytest.mark.parametrize(
    ("train", "train_pictures", "test", "test_pictures"),
    [
        (
            "annotations/instances_train2017.json",
            "train2017",
            "annotations/instances_val2017.json",
            "val2017",
        ),
        (
            "annotations/instances_Train.json",
            "images/Train",
            "annotations/instances_Test.json",
            "images/Test",
        ),
        ("annotations/instances_default.json", "images/default", None, None),
        ("train/_annotations.coco.json", "train", "valid/_annotations.coco.json", "valid"),
        ("annotations/train.json", "images", "annotations/valid.json", "images"),
        ("train_annotations.json", "train", "val_annotations.json", "val"),
        ("annotations/train.json", "images/train2017", "annotations/valid.json", "images/val"),
        ("result.json", "images", None, None),
        ("train/labels.json", "train/data", "validation/labels.json", "validation/data"),
    ],
)
def test_layouts(tmp_path, train, train_pictures, test, test_pictures):
    write_coco(tmp_path / train, tmp_path / train_pictures, SCENES)
    write((tmp_path / train).with_name("captions_train2017.json"), "{}")
    write((tmp_path / train).with_name("._instances_train.json"), b"\0\5")
    if test:
        write_coco(tmp_path / test, tmp_path / test_pictures, {"c.jpg": [CAT]})
    assert stems(tmp_path) == ("a b", "c" if test else "")
    assert (
        stems(tmp_path / train)
        == stems((tmp_path / train).name, cwd=(tmp_path / train).parent)
        == ("a b", "")
    )


@pytest.mark.parametrize("subfolder", ["voc", "train"])
def test_xml_files_below_the_json_do_not_make_it_voc(tmp_path, subfolder):
    write_coco(tmp_path / "annotations/instances_train.json", tmp_path / "train", SCENES)
    write(tmp_path / "annotations" / subfolder / "a.xml", "<annotation/>")
    assert stems(tmp_path) == ("a b", "")


def test_two_files_for_one_split_are_refused(tmp_path):
    for year in (2014, 2017):
        write_coco(tmp_path / f"annotations/instances_train{year}.json", tmp_path / f"train{year}", SCENES)
    refused("fl_data", "inspect", tmp_path, words=["train2014", "train2017", "name the JSON file"])


def test_splits_that_number_their_categories_differently_agree_by_name(tmp_path):
    write_coco(tmp_path / "train/_annotations.coco.json", tmp_path / "train", SCENES)
    yak = ["yak", *CAT[1:]]
    write_coco(
        tmp_path / "test/_annotations.coco.json",
        tmp_path / "test",
        {"c.jpg": [CAT, yak]},
        {"cat": 3, "yak": 17},
    )
    assert read(tmp_path)["test"][0]["objects"] == [CAT, yak]
    assert run_json("fl_data", "inspect", tmp_path)["labels"] == ["dog", "cat", "yak"]
    classes = write(tmp_path / "classes.txt", "cat\ndog\n")
    refused("fl_data", "inspect", tmp_path, "--classes", classes, words=["test/_annotations", "'yak'"])


def test_a_one_class_roboflow_export_has_one_class(file):
    document = coco({"a.jpg": [CAT]}, {"cat": 1})
    document["categories"].insert(0, {"id": 0, "name": "pets", "supercategory": "none"})
    assert run_json("fl_data", "inspect", write(file, json.dumps(document)))["labels"] == ["cat"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: ("\ufeff" + text).replace("\n", "\r\n"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: json.dumps(json.loads(text), sort_keys=True),
        lambda text: text.replace('"image_id": 100', '"image_id": "100"').replace('"id": 17', '"id": 17.0'),
        lambda text: text.replace("100", '"first"').replace('"iscrowd": 1', '"iscrowd": true'),
        lambda text: text.replace('"iscrowd": 0', '"attributes": {"bbox": [0], "image_id": 5}'),
        lambda text: text.replace('"a.jpg"', '"D:\\\\photos\\\\A.JPG"').replace('"cat"', '" cat "'),
        lambda text: text.replace('"width": 48', '"width": null').replace("0.25", '"0.25"'),
        lambda text: text.replace('"images"', '"info": "' + "x" * 3_000_000 + '", "images"'),
    ],
)
def test_a_file_reads_the_same_however_it_is_saved(file, resave):
    assert objects_of(write(file, resave(file.read_text()))) == [[CAT, HERD], []]


def test_boxes_are_mended_and_counted(file):
    given = [[-3, 2, 60, 40], [30, 20, 4, 6], [5, 5, 5, 9]]
    document = coco({"a.jpg": [["cat", *box, 0] for box in given], "cut.jpg": [CAT]}, size=(640, 480))
    del document["images"][1]
    write(file, json.dumps(document))
    assert objects_of(file) == [[["cat", 0, 2, 48, 32, 0], CAT]]
    expected = dict.fromkeys(
        ["skipped_boxes", "clipped_boxes", "swapped_boxes", "wrong_sizes", "stray_boxes"], 1
    )
    assert expected.items() <= counts(file).items()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d["annotations"][1].update(bbox=[1, 2, 3]), ["annotations[1]", "four numbers"]),
        (lambda d: d["annotations"][1].update(bbox=[1, 2, 3, 4, 5]), ["annotations[1]", "four numbers"]),
        (lambda d: d["annotations"][1].update(bbox=[1, 2, None, 4]), ["annotations[1]", "four numbers"]),
        (lambda d: d["annotations"][1].update(area=float("nan")), ["annotations[1]", "damaged JSON"]),
        (lambda d: d["annotations"][0].pop("image_id"), ["annotations[0]", "no image_id"]),
        (lambda d: d["annotations"][1].update(category_id=0), ["annotations[1]", "no category has the id 0"]),
        (lambda d: d["images"][1].update(id=100), ["images[1]", "100", "images[0]"]),
        (lambda d: d["images"][0].update(file_name="gone.jpg"), ["gone.jpg is missing"]),
        (lambda d: d["images"][1].update(file_name="gone.jpg"), ["gone.jpg is missing", "images"]),
        (lambda d: d["categories"][1].update(id=3), ["categories[1]", "another's"]),
        (lambda d: d.pop("annotations"), ["no list of annotations"]),
        (lambda d: d.update(images={"a": 1}), ["images must be one list"]),
    ],
)
def test_a_malformed_file_is_named(file, change, words):
    document = coco(SCENES)
    change(document)
    write(file, json.dumps(document, indent=1))
    refused("fl_data", "inspect", file, words=["boxes.json", *words])


def test_what_is_not_a_whole_coco_file_is_refused(file):
    for content, words in [
        (file.read_text()[:-20], "premature EOF"),
        ("", "damaged JSON"),
        ("{" + "\n" * 2_000_000 + '"info": NaN}', "boxes.json:2000001: damaged JSON"),
        ('[{"image_id": 1, "score": 0.5}]', "not COCO annotations"),
        ('{"info": ' + "[" * 100000, "nested"),
    ]:
        refused("fl_data", "inspect", write(file, content), words=["boxes.json:", words])


def test_a_missing_picture_is_not_taken_from_another_split(tmp_path):
    write_coco(tmp_path / "annotations/instances_train.json", tmp_path / "train", SCENES)
    (tmp_path / "train/b.jpg").unlink()
    save(tmp_path / "images/b.jpg")
    refused("fl_data", "inspect", tmp_path, words=["b.jpg is missing", "train"])


def test_boxes_that_are_fractions_of_the_picture_are_refused(file):
    write(file, json.dumps(coco({"a.jpg": [["cat", 0.5, 0.5, 0.9, 1.2, 0]] * 8})))
    refused("fl_data", "inspect", file, words=["a.jpg", "convert them to pixels"])
