"""The `images` format, from the reader to predict."""

import shutil

import numpy as np
import pytest
import yaml
from federation import assignments
from labelled import COLOURS, linear_loss, linear_probabilities, simulate, write_classes, write_picture
from PIL import Image, ImageOps
from support import refused, run, run_json, snapshot

SMALL = {"data.input": [3, 12, 10], "local.batch_size": 4}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    write_classes(folder / "data/train", 8)
    write_classes(folder / "data/val", 3, seed=1)
    return folder / "data", *simulate(folder, "mnist_softmax", SMALL | {"data.path": str(folder / "data")})


def by_pillow(path, mode="RGB"):
    picture = ImageOps.exif_transpose(Image.open(path)).convert("RGBA")
    picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert(mode)
    return np.atleast_3d(picture.resize((10, 12), Image.Resampling.BILINEAR)).transpose(2, 0, 1) / 255


def test_training_and_eval_see_what_pillow_reads(trained):
    data, model, test = trained
    paths = sorted(data.glob("val/*/*"))
    labels = [list(COLOURS).index(path.parent.name) for path in paths]
    assert test["loss"] == pytest.approx(
        linear_loss(model, [by_pillow(path) for path in paths], labels), rel=0.01
    )
    assert test["accuracy"] == 1
    assert run_json("fl_model", "eval", model, "--data", data)["loss"] == pytest.approx(
        test["loss"], rel=1e-5
    )


@pytest.mark.parametrize("form", ["L.png", "P.png", "RGBA.png", "CMYK.jpg", "turned.jpg", "large.jpg"])
def test_predict_prepares_any_picture_as_eval_and_pillow_do(trained, tmp_path, form):
    _, model, _ = trained
    size = (400, 300) if form == "large.jpg" else (23, 17)
    picture = Image.open(
        write_picture(tmp_path / "plain.png", (110, 110, 90), np.random.default_rng(0), size)
    )
    path = tmp_path / "one/dog" / form
    path.parent.mkdir(parents=True)
    exif = Image.Exif()
    exif[0x0112] = 6 if form == "turned.jpg" else 1
    picture = picture.convert(path.stem) if path.stem.isupper() else picture
    if form == "RGBA.png":
        picture.putalpha(140)
    picture.save(path, exif=exif)
    found = run_json("fl_model", "predict", model, path)["probabilities"]
    assert found == pytest.approx(linear_probabilities(model, [by_pillow(path)])[0], abs=0.01)
    scored = run_json("fl_model", "eval", model, "--data", tmp_path / "one", "--split", "all")
    assert scored["loss"] == pytest.approx(-np.log(found[1]), rel=1e-5)


def test_a_grey_model_takes_the_brightness(trained, tmp_path):
    data, _, _ = trained
    model, _ = simulate(tmp_path, "mnist_softmax", {"data.path": str(data), "data.input": [1, 12, 10]})
    found = run_json("fl_model", "predict", model, data / "val/cat/0.png")["probabilities"]
    assert found == pytest.approx(
        linear_probabilities(model, [by_pillow(data / "val/cat/0.png", "L")])[0], abs=0.005
    )


def test_shards_hold_every_picture_and_give_the_same_model(trained, tmp_path):
    data, model, _ = trained
    out = tmp_path / "shards"
    run("fl_data", "split", data, "--nodes", 30, "--out", out)
    assert run_json("fl_data", "inspect", out)["train"] == 24
    run("fl_data", "split", data, "--nodes", 2, "--out", out)

    def contents(paths):
        return sorted((path.parent.name, path.read_bytes()) for path in paths)

    assert contents(out.glob("*/train/*/*")) == contents(data.glob("train/*/*"))
    assert contents(out.glob("*/test/*/*")) == contents(data.glob("val/*/*"))
    schema = yaml.safe_load((out / "schema.yaml").read_text())
    assert (schema["labels"], schema["height"], schema["channels"]) == (list(COLOURS), 64, 3)
    apart, _ = simulate(tmp_path, "mnist_softmax", SMALL | {"data.path": f"{out}/{{id}}"}, "--processes")
    assert apart.read_bytes() == model.read_bytes()
    before = snapshot(out)
    refused("fl_data", "split", out / "0", "--nodes", 2, "--out", out, words=["its own input"])
    assert snapshot(out) == before


def test_sites_share_the_classes_though_each_lacks_one(tmp_path):
    write_classes(tmp_path / "0", 6, names=["dog", "sea lion"], size=(8, 6))
    write_classes(tmp_path / "1", 6, names=["cat", "dog"], size=(8, 6))
    settings = {"data.path": f"{tmp_path}/{{id}}", "local.batch_size": 2, "rounds": 5}
    model, _ = simulate(tmp_path, "mnist_softmax", settings)
    for site, name in (0, "sea lion"), (1, "cat"), (1, "dog"):
        assert run_json("fl_model", "predict", model, tmp_path / f"{site}/{name}/0.png")["label"] == name
    flags = [tmp_path / "recipe.yaml", *assignments(settings | {"data.format": "images"})]
    refused("fl_jobgen", *flags, words=["data.classes is missing"], cwd=tmp_path)
    message = run("fl_sim", *flags, "--set", "data.classes=[cat, dog]", status=2, cwd=tmp_path).stderr
    assert "0/sea lion: the class 'sea lion' is not among" in message


def test_junk_is_passed_over_and_a_broken_picture_is_named(trained, tmp_path):
    data = shutil.copytree(trained[0], tmp_path / "data")
    clean = run_json("fl_data", "inspect", data)
    junk = [
        ".DS_Store",
        "cat/Thumbs.db",
        "cat/._0.png",
        "dog/desktop.ini",
        "__MACOSX/cat/x.png",
        ".cache/a.png",
    ]
    for name in junk:
        (data / "train" / name).parent.mkdir(parents=True, exist_ok=True)
        (data / "train" / name).write_bytes(b"\0\5\26\7")
    (data / "train/New folder").mkdir()
    (data / "train/cat/0.png").rename(data / "train/cat/0.PNG")
    assert run_json("fl_data", "inspect", data) == clean
    broken = data / "val/dog/1.jpg"
    broken.write_bytes(broken.read_bytes()[:300])
    refused("fl_data", "inspect", data, words=[broken])
    refused("fl_model", "eval", trained[1], "--data", data, words=[broken])
    (data / "train/cat/new.webp").write_bytes(b"RIFF0000WEBP")
    refused("fl_data", "inspect", data, words=["new.webp", "WebP"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("train/train_labeling.txt", "image_1 0\nimage 2 10\nimage_3 2\n"),
        ("train/train_labeling.txt", "\ufeffimage_1\tdaisy\t0\r\n\r\nimage 2\trose\t10\r\nIMAGE_3\ttulip\t2"),
        ("train/labels.csv", 'My pictures\nfile;class\n"image_1.jpg";0\nimage 2.png;10\nimage_3.jpg;2\n;\n'),
        ("train.csv", "id,label\nimage_1,0\nimage 2,10\nimage_3,2\n"),
        ("train.csv", ",label,File name,note\n0,0.0,image_1,a\n1,10.0,image 2,\n2,2.0,image_3,b\n"),
        ("train.csv", "Image list,2024\nlesion_id,image_id,class\n7,image_1,0\n8,image 2,10\n9,image_3,2\n"),
        ("train.csv", "Bild;Klasse\nimage_1;0\nimage 2;10\nimage_3;2\n"),
        ("list.txt", 'class file age\n0 image_1 31\n10 "image 2" 45\n2 image_3 7\n'),
        ("list.txt", "train\\image_1.jpg 0\ntrain/image 2.png 10\n./train/image_3.jpg 2\n"),
    ],
)
def test_a_label_file_gives_each_picture_its_class(tmp_path, name, text):
    random = np.random.default_rng(0)
    for file in "image_1.jpg", "image 2.png", "image_3.jpg":
        write_picture(tmp_path / "data/train" / file, (9, 9, 90), random, (5, 4))
    (tmp_path / "data" / name).write_text(text, newline="")
    for path in tmp_path / "data", tmp_path / "data" / name:
        run("fl_data", "split", path, "--nodes", 1, "--out", tmp_path / "out")
        assert set(snapshot(tmp_path / "out/0/train")) == {"0/image_1.jpg", "10/image 2.png", "2/image_3.jpg"}
        found = run_json("fl_data", "inspect", tmp_path / "out")
        assert (found["labels"], found["input"]) == (["0", "2", "10"], [3, 4, 5])
    (tmp_path / "data/train/image_1.jpg").unlink()
    refused("fl_data", "inspect", tmp_path / "data", words=[f"{name}:", "no picture", "image_1"])


def write_loose(folder, text):
    for name in "a", "b", "c", "0", "1":
        write_picture(folder / f"{name}.png", (9, 9, 90), np.random.default_rng(0))
    (folder / "labels.txt").write_text(text)


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("a sea lion\nb mountain lion\n", {"sea lion/a.png", "mountain lion/b.png"}),
        (",id,breed\n0,a,pug\n1,b,none\n", {"pug/a.png", "none/b.png"}),
        ("a,café\nb,cafe\u0301\nc,é\n0,É\n", {"café/a.png", "café/b.png", "é/c.png", "É/0.png"}),
        ("label,id\n0,1\n1,0\n", {"0/1.png", "1/0.png"}),
    ],
)
def test_neither_a_word_nor_a_number_is_taken_for_what_it_is_not(tmp_path, text, files):
    write_loose(tmp_path / "data", text)
    run("fl_data", "split", tmp_path / "data", "--nodes", 1, "--out", tmp_path / "out")
    assert set(snapshot(tmp_path / "out/0/train")) == files


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("file,cat,dog\na,1,0\nb,0,1\n", [":1", "'cat', 'dog'", "heading label"]),
        ("Bild;Art;Alter\na;Hund;3\n", [":1", "'Art', 'Alter'"]),
        ("a\tcat\t0\t32\t44\t62\n", [":1", "several numbers"]),
        ("a cat 0 32 44 62\n", [":1", "several numbers"]),
        ("a,tom,cat\nb,rex,\n", [":2", "class is missing"]),
        ("a,cat\nb,dog,check this\n", [":2", "3 cells"]),
        ("a,cat\nlost photo,cat\nb,dog\n", [":2", "no picture 'lost photo'"]),
        ("lost,cat\nb,dog\n", [":1", "no picture 'lost'"]),
        ("a 1\nb\n", [":2", "class is missing"]),
        ("file,label\na,1\nb,NaN\n", [":3", "missing (NaN)"]),
        ("file,label\na,#REF!\nb,1\n", [":2", "missing (#REF!)"]),
        ("file,label\na,cat\na,dog\n", [":3", "a.png", "one class"]),
        ("file,label\nx,cat\ny,dog\n", ["names no picture"]),
        ("a,Éclair\nb,tart\nc,éclair\n", ["'Éclair'", "'éclair'", "classes.txt"]),
        ("file,label\na,c\0t\n", [":2", "zero byte"]),
        ("", ["names no picture"]),
    ],
)
def test_a_label_file_that_leaves_a_doubt_is_refused(tmp_path, text, words):
    write_loose(tmp_path, text)
    refused("fl_data", "inspect", tmp_path, words=["labels.txt", *words])


def test_one_class_in_two_spellings_does_not_become_two(tmp_path):
    for site in "0", "1":
        write_classes(tmp_path / site, 2, names=["cat", "dog"])
    (tmp_path / "1/cat").rename(tmp_path / "1/Cat")
    flags = ["--test", tmp_path / "1", "--nodes", 1, "--out", tmp_path / "out"]
    refused("fl_data", "split", tmp_path / "0", *flags, words=["'cat'", "'Cat'"])
    flags = assignments({"data.path": f"{tmp_path}/{{id}}", "data.classes": None, "federation.trainers": 2})
    refused("fl_sim", "lenet", *flags, words=["'cat'", "'Cat'"], cwd=tmp_path)


def test_numbered_classes_keep_their_places_in_a_count(tmp_path):
    random = np.random.default_rng(0)
    for split in "train", "test":
        lines = []
        for i in range(8):
            write_picture(tmp_path / split / f"p{i}.jpg", COLOURS["cat" if i % 2 else "dog"], random)
            lines.append(f"p{i} {16 if i % 2 else 3}\n")
        (tmp_path / split / f"{split}_labeling.txt").write_text("".join(lines))
    settings = {"data.path": f"{tmp_path}/train", "data.test": f"{tmp_path}/test", "data.classes": 17}
    model, test = simulate(tmp_path, "mnist_softmax", SMALL | settings | {"rounds": 4})
    found = run_json("fl_model", "predict", model, tmp_path / "test/p1.jpg")
    assert (found["class"], len(found["probabilities"]), test["accuracy"]) == (16, 17, 1)


def test_a_class_name_cannot_lead_out_of_its_shard(tmp_path):
    names = ["../..", "T-shirt/top"]
    for file in "a.png", "b.png":
        write_picture(tmp_path / "data" / file, (9, 9, 90), np.random.default_rng(0))
    (tmp_path / "data/labels.csv").write_text(f"a,{names[0]}\nb,{names[1]}\n")
    run("fl_data", "split", tmp_path / "data", "--nodes", 1, "--out", tmp_path / "out")
    assert set(snapshot(tmp_path / "out/0/train")) == {"%2E.%2F../a.png", "T-shirt%2Ftop/b.png"}
    found = run_json("fl_data", "inspect", tmp_path / "out")
    assert (found["labels"], found["shards"][0]["train"]["labels"]) == (names, [1, 1])
