"""fl_model, on softmax models that NumPy fits and scores."""

import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from safetensors.numpy import save_file
from support import make_digits, read_split, refused, run, run_json

CARD = {
    "name": "mnist_softmax",
    "options": {},
    "input": [1, 28, 28],
    "preprocessing": {"divide_by": 255},
    "labels": [f"digit {number}" for number in range(10)],
}


class Model:
    """A ridge regression on the pixels, saved as mnist_softmax."""

    def __init__(self, path, images, labels):
        inputs = np.c_[images.reshape(-1, 784) / 255, np.ones(len(images))]
        fit = 8 * np.linalg.solve(inputs.T @ inputs + 20 * np.eye(785), inputs.T @ np.eye(10)[labels])
        self.path = path
        self.weight = np.ascontiguousarray(fit[:-1].T, np.float32)
        self.bias = fit[-1].astype(np.float32)
        self.save()

    def save(self, version="1", **changes):
        metadata = {"format": "pt", "flurry.format": version, "flurry.job": "trial", "flurry.round": "3"}
        metadata["flurry.model"] = json.dumps(CARD | changes)
        save_file({"fc1.weight": self.weight, "fc1.bias": self.bias}, self.path, metadata)

    def expected(self, images):
        scores = np.exp(np.reshape(images, (-1, 784)) / 255 @ self.weight.T + self.bias)
        return scores / scores.sum(axis=1, keepdims=True)

    def predict(self, pictures, *options, **saving):
        paths = [self.path.with_name(f"{index}.picture") for index in range(len(pictures))]
        for picture, path in zip(pictures, paths, strict=True):
            picture.save(path, **{"format": "PNG"} | saving)
        lines = run("fl_model", "predict", self.path, *paths, "--json", *options).stdout.splitlines()
        return np.array([json.loads(line)["probabilities"] for line in lines])


@pytest.fixture
def model(tmp_path):
    return Model(tmp_path / "model.safetensors", *make_digits(400))


def test_info_describes_our_files_and_lists_foreign_ones(model, digits):
    info = run_json("fl_model", "info", model.path)
    assert (info["parameters"], info["model"], info["job"], info["round"]) == (
        7850,
        "mnist_softmax",
        "trial",
        3,
    )
    save_file({"table": np.zeros((3, 5), np.float16)}, model.path)
    assert run_json("fl_model", "info", model.path)["tensors"] == [{"name": "table", "shape": [3, 5]}]
    assert "3x5" in run("fl_model", "info", model.path).stdout
    refused("fl_model", "eval", model.path, "--data", digits, words=[model.path, "flurry.model"])


@pytest.mark.parametrize(
    ("name", "options", "splits"),
    [
        ("", [], ["t10k"]),
        ("", ["--split", "train", "--threads", 2], ["train"]),
        ("", ["--split", "all", "--device", "cpu"], ["train", "t10k"]),
        ("t10k-images-idx3-ubyte", [], ["t10k"]),
    ],
)
def test_eval_agrees_with_numpy(model, digits, name, options, splits):
    model.bias[3] += 6  # so that some answers are wrong
    model.save()
    images, labels = map(np.concatenate, zip(*(read_split(digits, split) for split in splits), strict=True))
    expected = model.expected(images)
    assert run_json("fl_model", "eval", model.path, "--data", digits / name, *options) == {
        "accuracy": pytest.approx(np.mean(expected.argmax(axis=1) == labels)),
        "loss": pytest.approx(-np.log(expected[np.arange(len(labels)), labels]).mean(), rel=1e-4),
        "samples": len(labels),
    }


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": "2"}, "format version 2"),
        ({"name": "mnist_sofmax"}, "mnist_softmax"),
        ({"input": [1, 28]}, "input"),
        ({"input": [1, 4096, 4096]}, "fewer values"),
        ({"labels": ["a", "b"]}, "fc1."),
        ({"preprocessing": {"divide_by": 255, "subtract": 0.5}}, "preprocessing"),
    ],
)
def test_a_bad_model_file_is_refused(model, digits, changes, cause):
    model.save(**changes)
    refused("fl_model", "eval", model.path, "--data", digits, words=[model.path, cause], memory_mib=512)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P", "I;16"])
def test_an_mnist_like_picture_gives_exactly_the_models_answer(model, mode):
    images = make_digits(10, seed=5)[0]
    pictures = [
        Image.fromarray(image * np.uint16(257)) if mode == "I;16" else Image.fromarray(image).convert(mode)
        for image in images
    ]
    np.testing.assert_allclose(model.predict(pictures), model.expected(images), atol=1e-5)


def test_fashion_pictures_are_not_mangled(model, fashion_mnist):
    images = read_split(fashion_mnist, "t10k")[0][:1000]
    np.testing.assert_allclose(
        model.predict([*map(Image.fromarray, images)]), model.expected(images), atol=1e-4
    )


@pytest.mark.parametrize(("mode", "progressive"), [("L", False), ("RGB", True), ("CMYK", False)])
def test_jpeg_decodes_as_pillow_does(model, mode, progressive):
    picture = Image.fromarray(make_digits(1)[0][0]).convert(mode)
    answer = model.predict([picture], format="JPEG", progressive=progressive, quality=90)
    decoded = Image.open(model.path.with_name("0.picture")).convert("L")
    np.testing.assert_allclose(answer, model.expected(np.array(decoded)), atol=2e-3)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(model, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    noise = np.random.default_rng(0).integers(0, 256, (56, 28), np.uint8)
    answer = model.predict([Image.fromarray(noise)], "--as-is", format=kind, exif=exif)
    upright = np.array(ImageOps.exif_transpose(Image.open(model.path.with_name("0.picture"))))
    shrunk = upright.reshape(28, len(upright) // 28, 28, -1).mean(axis=(1, 3))
    np.testing.assert_allclose(answer, model.expected(shrunk), rtol=1e-2)


STYLES = {
    "pen": ((0, 0, 0, 255), (255, 255, 255, 255)),
    "blue on cream": ((20, 40, 160, 255), (240, 230, 200, 255)),
    "chalk": ((230, 230, 230, 255), (30, 70, 40, 255)),
    "black on clear": ((0, 0, 0, 255), (0, 0, 0, 0)),
    "white on clear": ((255, 255, 255, 255), (255, 255, 255, 0)),
}


def drawn(image, style, random):
    """The digit enlarged, somewhere on a larger page, with a speck of dirt in a corner."""
    ink, paper = STYLES[style]
    side = int(random.integers(60, 160))
    page = Image.new("RGBA", (300, 200), paper)
    place = (int(random.integers(0, 300 - side)), int(random.integers(0, 200 - side)))
    page.paste(ink, place, Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC))
    page.putpixel((3, 3), ink)
    return page


@pytest.mark.parametrize("style", STYLES)
def test_real_digits_on_paper_score_as_the_originals_do(mnist, tmp_path, style):
    model = Model(tmp_path / "model.safetensors", *(array[:5000] for array in read_split(mnist, "train")))
    images, labels = (array[:300] for array in read_split(mnist, "t10k"))
    random = np.random.default_rng(1)
    answers = model.predict([drawn(image, style, random) for image in images]).argmax(axis=1)
    assert np.mean(answers == labels) >= np.mean(model.expected(images).argmax(axis=1) == labels) - 0.03


@pytest.mark.parametrize("style", STYLES)
def test_size_place_and_colours_do_not_change_the_answer(model, style):
    image = make_digits(1)[0][0]
    random = np.random.default_rng(2)
    answers = model.predict([drawn(image, "pen", random), drawn(image, style, random)])
    np.testing.assert_allclose(answers[0], answers[1], atol=0.1)


def test_bad_pictures_are_refused(model, tmp_path):
    path = tmp_path / "picture"

    def expect(cause):
        refused("fl_model", "predict", model.path, path, words=[path, cause], memory_mib=512)

    path.write_text("GIF89a")
    expect("not a PNG or JPEG")
    for kind in ("JPEG", "PNG"):
        Image.fromarray(make_digits(1)[0][0]).save(path, kind)
        path.write_bytes(path.read_bytes()[:-40])
        expect(f"damaged {kind}")
    content = path.read_bytes()
    huge = b"IHDR" + struct.pack(">II", 30000, 30000) + content[24:29]
    path.write_bytes(content[:12] + huge + struct.pack(">I", zlib.crc32(huge)) + content[33:])
    expect("past the limit")
    Image.new("L", (50, 50), 255).save(path, "PNG")
    expect("blank")
