"""How the pictures of scenes are checked, turned and resized, against Pillow."""

import struct
import zlib

import numpy as np
import pytest
from annotated import CAT, PLAIN, batch, counts, levels, objects_of, picture, read, save, write, xml
from PIL import Image, ImageOps
from support import refused


def annotate(path, objects=(CAT,), size=None):
    write(path.with_suffix(".xml"), xml(objects, size))
    return path


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def noise(size):
    return Image.fromarray(np.random.default_rng(1).integers(0, 256, (size[1], size[0], 3), np.uint8))


def error_against_pillow(folder, expected, short=24, long=40):
    scenes, values = batch(folder, short, long)
    return np.abs(levels(values[0]) - np.asarray(expected.resize(scenes[0]["size"], Image.BILINEAR)))


@pytest.mark.parametrize("size", [(36, 24), (7, 5), (1, 1), (49, 33), (301, 203), (90, 700), (2000, 3)])
def test_resizing_is_pillows(tmp_path, size):
    annotate(save(tmp_path / "a.png", noise(size)))
    assert error_against_pillow(tmp_path, noise(size)).max() < 1.01  # Pillow rounds between its two passes


@pytest.mark.parametrize("size", [(211, 150), (333, 443), (1001, 667)])
def test_a_jpeg_that_is_reduced_as_it_is_decoded_keeps_its_place_and_does_not_alias(tmp_path, size):
    stripes = np.asarray(picture(size)) // 2 + np.uint8(np.arange(size[0]) % 3 * 60)[:, None]
    path = annotate(save(tmp_path / "a.jpg", Image.fromarray(stripes), quality=95))
    error = error_against_pillow(tmp_path, Image.open(path))
    assert error.mean() < 1 and error.max() < 6


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("L", {"format": "JPEG"}),
        ("CMYK", {"format": "JPEG"}),
        ("RGB", {"format": "JPEG", "progressive": True}),
        ("RGB", {"format": "PNG"}),
        ("P", {"format": "PNG"}),
        ("1", {"format": "PNG"}),
    ],
)
def test_every_kind_of_picture_named_jpg_becomes_rgb(tmp_path, mode, options):
    path = annotate(save(tmp_path / "a.jpg", picture().convert(mode), **options))
    assert error_against_pillow(tmp_path, Image.open(path).convert("RGB")).max() < 2.01


def test_sixteen_bits_are_scaled_and_what_is_transparent_is_white(tmp_path):
    grey = picture().convert("L")
    annotate(save(tmp_path / "a.png", Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)))
    assert error_against_pillow(tmp_path, grey.convert("RGB")).max() < 1.01
    veiled = picture()
    veiled.putalpha(picture(seed=1).convert("L"))
    save(tmp_path / "a.png", veiled)
    over_white = Image.alpha_composite(Image.new("RGBA", veiled.size, "white"), veiled).convert("RGB")
    assert error_against_pillow(tmp_path, over_white).max() < 2.01


def test_a_flip_mirrors_pixels_and_boxes_within_the_picture(tmp_path):
    annotate(save(tmp_path / "a.png"))
    plain, values = batch(tmp_path, 16, 100, 32)
    flipped, mirrored = batch(tmp_path, 16, 100, 32, flip=True)
    assert plain == [{"size": [24, 16], "objects": [["cat", 2, 3, 15, 10, PLAIN]]}]
    assert flipped[0]["objects"] == [["cat", 9, 3, 22, 10, PLAIN]]
    assert values.shape == (1, 3, 32, 32) and not mirrored[..., 24:].any() and not mirrored[..., 16:, :].any()
    assert np.array_equal(mirrored[..., :24], values[..., 23::-1])


def upright_box(box, orientation, size=(48, 32)):
    """Where Pillow puts a rectangle that was drawn on the stored pixels."""
    mask = Image.new("L", size)
    mask.paste(255, box)
    mask.getexif()[0x0112] = orientation
    return list(ImageOps.exif_transpose(mask).getbbox())


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("drawn_upright", [True, False])
def test_exif_turns_the_picture_and_boxes_stay_on_their_objects(tmp_path, orientation, drawn_upright):
    """b, which is turned by a quarter, shows by its <size> how the tool saw all the pictures."""
    stored = CAT[1:5]
    for name, turn in [("a", orientation), ("b", 6)]:
        path = save(tmp_path / f"{name}.jpg", exif=exif(turn))
        box = upright_box(stored, turn) if drawn_upright else stored
        annotate(path, [["cat", *box, PLAIN]], (32, 48) if drawn_upright and turn >= 5 else (48, 32))
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg"))
    scene = read(tmp_path)["train"][0]
    assert scene["size"] == list(expected.size)
    assert scene["objects"] == [["cat", *upright_box(stored, orientation), PLAIN]]
    assert {"turned_pictures": 1 + (orientation > 1), "wrong_sizes": 0}.items() <= counts(tmp_path).items()
    (tmp_path / "b.xml").unlink()
    assert error_against_pillow(tmp_path, expected).max() < 1.01


def test_boxes_that_fit_only_one_frame_outweigh_the_stated_size(tmp_path):
    low = ["cat", 2, 36, 20, 46, PLAIN]
    path = annotate(save(tmp_path / "a.jpg", exif=exif(6)), [low], size=(48, 32))
    assert objects_of(tmp_path) == [[low]]
    annotate(path, [["cat", 36, 2, 46, 20, PLAIN]])
    assert objects_of(tmp_path) == [[["cat", *upright_box((36, 2, 46, 20), 6), PLAIN]]]
    annotate(path)
    assert objects_of(tmp_path) == [[CAT]]


@pytest.mark.parametrize(
    "options", [{"format": "JPEG"}, {"format": "JPEG", "progressive": True}, {"format": "PNG"}]
)
@pytest.mark.parametrize("kept", [0, 0.5, 0.97])
def test_a_truncated_picture_is_named(tmp_path, options, kept):
    path = annotate(save(tmp_path / "a.jpg", noise((64, 64)), **options))
    write(path, path.read_bytes()[: int(kept * path.stat().st_size)])
    refused("fl_data", "inspect", tmp_path, words=[path])


def test_an_absurd_size_is_refused_before_memory_is_reserved(tmp_path):
    path = annotate(save(tmp_path / "a.jpg"))
    jpeg = bytearray(path.read_bytes())
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60000, 60000)
    png = bytearray(save(path, format="PNG").read_bytes())
    struct.pack_into(">II", png, 16, 60000, 60000)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    for content in (jpeg, png):
        write(path, content)
        refused("fl_data", "inspect", tmp_path, words=[path, "60000x60000", "limit"], memory_mib=128)


@pytest.mark.parametrize("options", [{}, {"restart_marker_blocks": 2}, {"subsampling": 0, "quality": 98}])
def test_a_jpeg_may_lack_its_end_marker_but_none_of_its_data(tmp_path, options):
    path = annotate(save(tmp_path / "a.jpg", noise((64, 64)), **options))
    content, expected = path.read_bytes(), batch(tmp_path, 64, 64)[1]
    write(path, content[:-2])
    assert np.array_equal(batch(tmp_path, 64, 64)[1], expected)
    cuts = [len(content) - 4] + ([content.rindex(b"\xff\xd0")] if "restart_marker_blocks" in options else [])
    for cut in cuts:
        refused("fl_data", "inspect", write(path, content[:cut]).parent, words=[path, "damaged JPEG"])


def test_a_progressive_jpeg_that_is_cut_between_scans_is_named(tmp_path):
    path = annotate(save(tmp_path / "a.jpg", noise((64, 64)), progressive=True))
    write(path, path.read_bytes().rpartition(b"\xff\xda")[0])
    refused("fl_data", "inspect", tmp_path, words=[path, "damaged JPEG"])


def test_other_content_under_a_pictures_name_is_told_for_what_it_is(tmp_path):
    path = annotate(save(tmp_path / "a.jpg"))
    for kind in ("WebP", "GIF", "BMP", "TIFF"):
        refused("fl_data", "inspect", save(path, format=kind).parent, words=[path, f"but {kind}"])
    for content, cause in [("", "empty"), ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull")]:
        refused("fl_data", "inspect", write(path, content).parent, words=[path, cause])
    save(tmp_path / "a.bmp")
    path.unlink()
    refused("fl_data", "inspect", tmp_path, words=["a.bmp", "convert"])
