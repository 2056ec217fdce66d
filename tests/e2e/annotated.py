"""Makes pictures with VOC or COCO annotations, and shows what Flurry reads in them."""

import json
import os
import subprocess
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pytest
from PIL import Image
from support import BUILD, run, run_json

PLAIN, DIFFICULT, CROWD = range(3)
CAT = ["cat", 4, 6, 30, 20, PLAIN]
MEAN = np.float32([0.485, 0.456, 0.406])
DEVIATION = np.float32([0.229, 0.224, 0.225])


def real(name):
    folder = Path(os.environ.get("FL_TEST_DATA", "/nonexistent"), "detection", name)
    if not folder.is_dir():
        pytest.skip(f"needs real pictures: set FL_TEST_DATA to a folder that holds detection/{name}/")
    return folder.resolve()


def picture(size=(48, 32), seed=0):
    """Smooth colours that differ everywhere, so that any turn or shift shows."""
    knots = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(knots).resize(size, Image.BICUBIC)


def save(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or picture(seed=list(path.name.encode()))).save(path, **options)
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def xml(objects=(CAT,), size=(48, 32), filename=None):
    lines = ["<annotation>"]
    lines += [f"<filename>{escape(filename)}</filename>"] if filename else []
    lines += [f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"] if size else []
    for name, *box, kind in objects:
        corners = "".join(
            f"<{k}>{v}</{k}>" for k, v in zip(["xmin", "ymin", "xmax", "ymax"], box, strict=True)
        )
        lines += ["<object>", f"<name>{escape(name)}</name>", f"<difficult>{kind}</difficult>"]
        lines += [f"<bndbox>{corners}</bndbox>", "</object>"]
    return "\n".join([*lines, "</annotation>\n"])


def write_voc(root, scenes, **lists):
    """`scenes` maps each id to its objects, or is only the ids."""
    for name in scenes:
        save(root / "JPEGImages" / f"{name}.jpg")
        objects = scenes[name] if isinstance(scenes, dict) else [CAT]
        write(root / "Annotations" / f"{name}.xml", xml(objects, filename=f"{name}.jpg"))
    for split, ids in lists.items():
        write(root / "ImageSets/Main" / f"{split}.txt", "".join(f"{name}\n" for name in ids))
    return root


def coco(scenes, categories=None, size=(48, 32)):
    """`scenes` maps each file name to its objects, and `categories` each name to its id."""
    categories = categories or {"dog": 3, "cat": 17}
    ids = {name: 100 + 7 * index for index, name in enumerate(scenes)}
    annotations = [
        {
            "segmentation": {"counts": [1, 2], "size": [3, 4]} if kind else [[1, 2, 3, 4]],
            "image_id": ids[name],
            "category_id": categories[label],
            "bbox": [left, top, right - left, bottom - top],
            "iscrowd": int(kind == CROWD),
        }
        for name in scenes
        for label, left, top, right, bottom, kind in scenes[name]
    ]
    return {
        "annotations": annotations,
        "images": [
            {"id": ids[name], "file_name": name, "width": size[0], "height": size[1]} for name in scenes
        ],
        "categories": [{"id": number, "name": name} for name, number in categories.items()],
    }


def write_coco(path, pictures, scenes, categories=None):
    for name in scenes:
        save(pictures / name)
    return write(path, json.dumps(coco(scenes, categories), indent=1))


def read(path, *framing, **options):
    command = [BUILD / "tests/reference/scene_driver", path, *map(str, framing)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def stems(path, **options):
    """The names of the training pictures, and of the test pictures."""
    found = read(path, **options)
    return tuple(" ".join(Path(scene["path"]).stem for scene in found[split]) for split in ("train", "test"))


def objects_of(path):
    return [scene["objects"] for scene in read(path)["train"]]


def counts(path, split="train"):
    return run_json("fl_data", "inspect", path)["shards"][0][split]


def batch(path, short, long, multiple=1, flip=False):
    """The scenes of one batch of all the training pictures, and its values."""
    file = path / "batch.bin"
    found = read(path, short, long, multiple, int(flip), file)
    return found["scenes"], np.fromfile(file, np.float32).reshape(found["shape"])


def levels(values):
    """One picture's values as height x width x 3, from 0 to 255."""
    return (values.transpose(1, 2, 0) * DEVIATION + MEAN) * 255


def contents(paths, split):
    """What a sample is, wherever it lies and whatever it is called."""
    scenes = [scene for path in paths for scene in read(path)[split]]
    return sorted(
        (Path(scene["path"]).read_bytes(), scene["id"], scene["size"], scene["objects"]) for scene in scenes
    )


def split(source, out, nodes, *options):
    run("fl_data", "split", source, "--nodes", nodes, "--out", out, *options)
    return [out / str(node) for node in range(nodes)]
