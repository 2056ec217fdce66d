"""Labelled images in the LEAF, CIFAR and folder formats, and a linear model's loss on them by NumPy."""

import json

import numpy as np
from federation import assignments, read_metrics
from PIL import Image
from safetensors.numpy import load_file
from support import make_digits, run

COLOURS = {"cat": (200, 40, 40), "dog": (40, 200, 40), "sea lion": (40, 40, 200)}


def write_leaf(path, users):
    """`users` maps a name to bytes (count x height x width) and labels."""
    data = {
        name: {"x": (images.reshape(len(images), -1) / 255).tolist(), "y": labels.tolist()}
        for name, (images, labels) in users.items()
    }
    counts = [len(one["y"]) for one in data.values()]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"users": list(data), "num_samples": counts, "user_data": data}))
    return path


def read_leaf(folder):
    users = {}
    for path in sorted(folder.glob("*.json")):
        content = json.loads(path.read_text())
        assert content["num_samples"] == [len(content["user_data"][name]["y"]) for name in content["users"]]
        users |= content["user_data"]
    return users


def write_writers(folder, writers=3):
    """Dark digits on white, in two files for each split."""
    for split, count in ("train", 60), ("test", 20):
        digits = {f"w{i}": make_digits(count + 10 * i, seed=count + i) for i in range(writers)}
        users = [(name, (255 - images, labels)) for name, (images, labels) in digits.items()]
        write_leaf(folder / split / "all_data_0.json", dict(users[:1]))
        write_leaf(folder / split / "all_data_1.json", dict(users[1:]))
    return folder


def write_cifar(path, count, classes, seed, coarse=False):
    """Each class lights one row. Gives the pixels and the labels."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(count) % classes)
    pixels = random.integers(0, 60, (count, 3, 32, 32), np.uint8)
    pixels.reshape(count, 192, 16)[np.arange(count), labels] = 255
    columns = [labels[:, None] // 5] * coarse + [labels[:, None], pixels.reshape(count, -1)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(np.hstack(columns).astype(np.uint8).tobytes())
    return pixels, labels


def write_picture(path, colour, random, size=None):
    """A field of one colour with a white top, so that a wrong turn shows."""
    width, height = size or random.integers(9, 40, 2)
    pixels = np.clip(colour + random.normal(0, 20, (height, width, 3)), 0, 255).astype(np.uint8)
    pixels[: height // 3] = 255
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def write_classes(folder, count, seed=0, names=tuple(COLOURS), size=None):
    random = np.random.default_rng(seed)
    for name in names:
        for i in range(count):
            write_picture(folder / name / f"{i}.{'jpg' if i % 2 else 'png'}", COLOURS[name], random, size)
    return folder


def simulate(folder, model, settings, *flags, name="job"):
    """Gives the saved model's path, and the last round's test figures."""
    recipe = folder / "recipe.yaml"
    recipe.write_text(json.dumps({"model": {"name": model}, "rounds": 2, "federation": {"trainers": 2}}))
    run("fl_sim", recipe, *assignments(settings), "--job-dir", folder / name, *flags)
    return folder / name / "model.safetensors", read_metrics(folder / name)[-1].get("test")


def linear_probabilities(model, inputs):
    """Of mnist_softmax, for inputs from 0 to 1."""
    weights = load_file(model)
    logits = np.reshape(inputs, (len(inputs), -1)).astype(np.float64) @ weights["fc1.weight"].T
    odds = np.exp(logits + weights["fc1.bias"])
    return odds / odds.sum(1, keepdims=True)


def linear_loss(model, inputs, labels):
    return -np.log(linear_probabilities(model, inputs)[np.arange(len(labels)), labels]).mean()
