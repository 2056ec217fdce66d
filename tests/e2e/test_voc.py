"""Reading Pascal VOC data."""

import os
import shutil
import xml.etree.ElementTree as ET

import pytest
from annotated import (
    CAT,
    DIFFICULT,
    PLAIN,
    counts,
    objects_of,
    read,
    real,
    save,
    stems,
    write,
    write_voc,
    xml,
)
from support import refused, run_json

A = "Annotations/a.xml"


@pytest.fixture
def voc(tmp_path):
    return write_voc(tmp_path / "voc", "ab", trainval="ab")


def test_bccd_reads_as_elementtree_reads_it():
    root = real("bccd")
    found = read(root)
    flat = []
    for split, name in [("train", "trainval"), ("test", "test")]:
        ids = (root / f"ImageSets/Main/{name}.txt").read_text().split()
        for scene, stem in zip(found[split], ids, strict=True):
            objects = [
                [
                    each.findtext("name"),
                    *(int(each.findtext(f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax")),
                    int(each.findtext("difficult")),
                ]
                for each in ET.parse(root / f"Annotations/{stem}.xml").findall("object")
            ]
            flat += [stem for each in objects if each[1] == each[3]]
            assert scene["objects"] == [each for each in objects if each[1] != each[3]]
            assert (scene["path"], scene["size"]) == (f"{root}/JPEGImages/{stem}.jpg", [640, 480])
    assert sorted(flat) == ["BloodImage_00338", "BloodImage_00343"]
    assert counts(root)["skipped_boxes"] == 2


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"trainval": "ab", "train": "a", "val": "b", "test": "c"}, ("a b", "c")),
        ({"trainval": "ab", "train": "a", "val": "b"}, ("a b", "")),
        ({"trainval": "ab", "val": "b", "test": ""}, ("a b", "")),
        ({"train": "a", "val": "b", "test": "c"}, ("a", "c")),
        ({"trainval": "", "train": "a", "val": "b", "test": ""}, ("a", "b")),
        ({"trainval": "", "test": "c"}, ("", "c")),
        ({"val": "b"}, ("", "b")),
        ({"default": "ca"}, ("c a", "")),
        ({"train0": "a", "train1": "b", "test": "c", "train_train": "c"}, ("a b", "c")),
        ({}, ("a b c", "")),
    ],
)
def test_lists_choose_the_splits(tmp_path, lists, expected):
    assert stems(write_voc(tmp_path, "abc", **lists)) == expected


def test_a_devkit_is_entered_and_a_named_list_is_taken_whole(tmp_path):
    root = write_voc(tmp_path / "VOCdevkit/VOC2007", "abc", trainval="ab", test="c", cat_val=["b -1", "c  1"])
    (tmp_path / "VOCdevkit/VOCcode").mkdir()
    assert stems(tmp_path) == stems(root.parent) == ("a b", "c")
    assert stems(root / "ImageSets/Main/test.txt") == ("c", "")
    assert stems("cat_val.txt", cwd=root / "ImageSets/Main") == ("b c", "")
    write_voc(tmp_path / "VOCdevkit/VOC2012", "d")
    refused("fl_data", "inspect", tmp_path, words=["VOC2007", "VOC2012", "name one"])


def test_pictures_may_lie_beside_their_annotations_among_litter(tmp_path):
    for name in ("train/a.JPG", "train/b c.PNG", "valid/d.jpeg"):
        write(save(tmp_path / name).with_suffix(".XML"), xml())
    save(tmp_path / "train/not_yet_annotated.jpg")
    for litter in (
        "train/._a.xml",
        "train/._a.JPG",
        "train/.DS_Store",
        "__MACOSX/train/._a.xml",
        "train/Thumbs.db",
    ):
        write(tmp_path / litter, b"\0\5\x16\7")
    assert stems(tmp_path) == ("a b c", "d")
    assert stems(tmp_path / "train") == ("a b c", "")
    assert counts(tmp_path)["stray_pictures"] == 1


def test_paddledetection_lists(tmp_path):
    write_voc(tmp_path, {"a": [CAT], "b c": [["ant", *CAT[1:]]], "d": []})
    write(tmp_path / "label_list.txt", "__background__\r\ncat \r\n\r\nyak\r\nant".encode("utf-16"))
    write(tmp_path / "train0.txt", "\ufeff./JPEGImages/a.jpg ./Annotations/a.xml\r\n\r\n")
    write(tmp_path / "train1.txt", "jpegimages\\b c.jpg\tAnnotations\\b c.xml 1\n")
    write(tmp_path / "valid.txt", f"{tmp_path}/JPEGImages/d.jpg {tmp_path}/Annotations/d.xml")
    assert stems(tmp_path / "train1.txt") == ("b c", "")
    assert stems(tmp_path) == ("a b c", "d")
    assert run_json("fl_data", "inspect", tmp_path / "train0.txt")["labels"] == ["cat", "yak", "ant"]
    write(tmp_path / "label_list.txt", "Cat\nant\n")
    refused("fl_data", "inspect", tmp_path, words=["a.xml:5", "'cat'", "label_list.txt", "perhaps to 'Cat'"])
    write(tmp_path / "label_list.txt", "cat\nant\ncat\n")
    refused("fl_data", "inspect", tmp_path, words=["label_list.txt:3", "twice"])


def declare(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n'


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: ("\ufeff" + text).replace("\n", "\r\n"),
        lambda text: (declare("utf-8") + text).encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: declare("utf-16") + text,
        lambda text: (declare("GBK") + text).encode("gbk"),
        lambda text: "\n  " + declare("UTF-8") + text,
        lambda text: '<!DOCTYPE annotation SYSTEM "voc.dtd">' + text,
        lambda text: text.replace("黑 猫", "\n\t<![CDATA[黑]]>\xa0 &#29483;<!-- cat --> "),
        lambda text: text.replace("4.5", " 4,50\n").replace(">30<", ">3e1<"),
        lambda text: text.replace("<difficult>0", "<difficult>Unspecified"),
        lambda text: text.replace("</annotation>", "<object/></annotation>"),
        lambda text: text.replace(
            "</object>",
            "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part></object>",
        ),
    ],
)
def test_an_annotation_reads_the_same_however_it_is_saved(voc, resave):
    cat = ["黑 猫", 4.5, 6, 30, 20, PLAIN]
    write(voc / A, resave(xml([cat])))
    assert objects_of(voc) == [[cat], [CAT]]


def test_boxes_are_mended_and_counted(voc):
    given = [[-3, 2, 60, 1e30], [30, 20, 4, 6], [5, 5, 5, 9], [5, 9, 8, 9], [48, 0, 55, 9], [0, 0, 48, 32]]
    write(voc / A, xml([["cat", *box, DIFFICULT] for box in given], size=(0, 640)))
    kept = [[0, 2, 48, 32], [4, 6, 30, 20], [0, 0, 48, 32]]
    assert objects_of(voc)[0] == [["cat", *box, DIFFICULT] for box in kept]
    expected = {"skipped_boxes": 3, "clipped_boxes": 1, "swapped_boxes": 1, "difficult": 3, "wrong_sizes": 1}
    assert expected.items() <= counts(voc).items()


def test_a_wrong_filename_never_takes_another_picture(voc):
    write(voc / A, xml(filename="b.jpg"))
    assert stems(voc) == ("a b", "")
    assert counts(voc)["wrong_names"] == 1
    write(voc / A, xml(filename="C:\\photos\\IMG 7.jpg"))
    (voc / "JPEGImages/a.jpg").rename(voc / "JPEGImages/IMG 7.JPG")
    assert stems(voc) == ("IMG 7 b", "")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (xml()[:-30], ["a.xml:", "damaged XML"]),
        ("", ["a.xml:1", "damaged XML"]),
        (xml().replace(">4<", ">four<"), ["a.xml:6", "<xmin> is 'four'"]),
        (xml().replace(">4<", ">nan<"), ["a.xml:6", "<xmin>"]),
        (xml().replace(">4<", ">1,024<"), ["a.xml:6", "1,024"]),
        (xml().replace("<ymax>20</ymax>", ""), ["a.xml:7", "no <ymax>"]),
        (xml().replace("cat", " "), ["a.xml:4", "class name"]),
        (xml().replace("</object>", "<bndbox/></object>"), ["a.xml:7", "second <bndbox>"]),
        (xml().replace("cat", "caf\xe9").encode("latin-1"), ["a.xml", "save it as UTF-8"]),
        ("<annotations><image/></annotations>", ["a.xml:1", "not <annotation>"]),
        ("<annotation>" + "<a>" * 1000, ["a.xml:1", "nested"]),
        (xml([CAT] * 4097), ["a.jpg", "4097 objects"]),
    ],
    ids=range(12),
)
def test_a_malformed_annotation_is_named(voc, content, words):
    write(voc / A, content)
    refused("fl_data", "inspect", voc, words=words)


def test_entities_are_never_fetched_or_expanded(voc, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)  # to open it would hang
    bomb = "".join(f'<!ENTITY e{i} "{f"&e{i + 1};" * 10}">' for i in range(12)) + '<!ENTITY e12 "x">'
    for doctype in (
        f'[<!ENTITY e0 SYSTEM "file://{pipe}">]',
        f'[<!ENTITY % p SYSTEM "{pipe}"> %p;]',
        f'SYSTEM "{pipe}"',
        f"[{bomb}]",
    ):
        write(voc / A, f"<!DOCTYPE annotation {doctype}>" + xml().replace("cat", "&e0;"))
        refused("fl_data", "inspect", voc, words=["a.xml:", "never read"], timeout=20, memory_mib=256)


def test_what_is_missing_is_named(voc):
    (voc / "JPEGImages/b.jpg").unlink()
    refused("fl_data", "inspect", voc, words=["b.xml", "JPEGImages", "missing"])
    os.mkfifo(voc / "JPEGImages/b.jpg")
    refused("fl_data", "inspect", voc, words=["b.jpg is not a plain file"], timeout=20)
    (voc / "Annotations/b.xml").unlink()
    refused("fl_data", "inspect", voc, words=["trainval.txt:2", "b.xml"])
    shutil.rmtree(voc / "Annotations")
    refused("fl_data", "inspect", voc, words=["trainval.txt:1", "Annotations has no a.xml"])


def test_of_many_bad_pictures_the_first_is_named(tmp_path):
    write_voc(tmp_path, [f"{number:03}" for number in range(100)])
    for number in range(70, 100):
        write(tmp_path / f"JPEGImages/{number:03}.jpg", "<html>")
    refused("fl_data", "inspect", tmp_path, words=["070.jpg", "not a PNG or JPEG"])


@pytest.mark.parametrize(
    ("pictures", "annotations"),
    [("images/{}", "annotations/{}"), ("images/{}", "images/{}"), ("JPEGImages", "Annotations/{}")],
)
def test_splits_may_be_folders_within_the_annotations(tmp_path, pictures, annotations):
    for split, name in [("train", "a"), ("train", "b"), ("val", "c")]:
        save(tmp_path / pictures.format(split) / f"{name}.jpg")
        write(tmp_path / annotations.format(split) / f"{name}.xml", xml())
    assert stems(tmp_path) == ("a b", "c")


def test_subfolders_of_annotations_are_read_with_their_own_pictures(tmp_path):
    for name in ("day1/a", "day2/pm/a", "z"):
        save(tmp_path / f"JPEGImages/{name}.jpg")
        write(tmp_path / f"Annotations/{name}.xml", xml([[name, *CAT[1:]]]))
        write(tmp_path / f"Annotations/backup/{name}.xml", xml())
        scene = read(tmp_path)["train"][-1]
        assert scene["path"].endswith(f"JPEGImages/{name}.jpg") and scene["objects"][0][0] == name
    assert stems(tmp_path) == ("a a z", "")
    (tmp_path / "Annotations/z.xml").unlink()
    shutil.rmtree(tmp_path / "JPEGImages")
    save(tmp_path / "JPEGImages/a.jpg")
    refused("fl_data", "inspect", tmp_path, words=["JPEGImages lacks the subfolders", "Annotations"])


def test_a_label_list_may_lie_with_the_lists_of_ids(tmp_path):
    write_voc(tmp_path, "ab", train0="a", train1="b", label_list=["yak", "cat"])
    assert run_json("fl_data", "inspect", tmp_path)["labels"] == ["yak", "cat"]


def test_the_layout_of_oxfords_pets(tmp_path):
    save(tmp_path / "images/a.jpg")
    write(tmp_path / "annotations/xmls/a.xml", xml())
    assert stems(tmp_path) == ("a", "")
