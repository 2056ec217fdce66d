"""Recipes that list their layers, and models of them with random weights."""

import json

import numpy as np
from PIL import Image
from safetensors.numpy import save_file
from support import run, run_json

PICTURES = {"path": "absent/{id}", "input": [3, 12, 15], "classes": 5}
SESSIONS = {"path": "absent/{id}", "vocabulary": 40}


def write_recipe(folder, model, data=PICTURES, **more):
    """`model` is a list of layers, or the recipe's whole section."""
    path = folder / "job.yaml"
    path.write_text(
        json.dumps({"model": {"layers": model} if isinstance(model, list) else model, "data": data} | more)
    )
    return path


def describe(folder, model, data=PICTURES):
    return run_json("fl_model", "info", write_recipe(folder, model, data), cwd=folder)


def save_random(folder, info, seed=0):
    """Weights of a size that keeps each layer's output near 1, so that a mistake anywhere shows."""
    random, tensors = np.random.default_rng(seed), {}
    for tensor in info["tensors"]:
        name, shape = tensor["name"], tensor["shape"]
        deviation = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.5
        values = (
            random.uniform(0.5, 2, shape) if name.endswith("_var") else random.normal(0, deviation, shape)
        )
        tensors[name] = values.astype(np.float32)
    path = folder / "model.safetensors"
    save_file(tensors, path, {"flurry.format": "1", "flurry.model": json.dumps(info["card"])})
    return path


def predict(model, *inputs):
    return [
        json.loads(line) for line in run("fl_model", "predict", model, "--json", *inputs).stdout.splitlines()
    ]


def predict_pictures(model, shape, count=3):
    """Random pictures, as the network sees them, and our probabilities for them."""
    pixels = np.random.default_rng(1).integers(0, 256, (count, *shape), np.uint8)
    paths = [model.with_name(f"{i}.png") for i in range(count)]
    for picture, path in zip(pixels, paths, strict=True):
        Image.fromarray(picture[0] if len(picture) == 1 else picture.transpose(1, 2, 0)).save(path)
    answers = predict(model, "--as-is", *paths)
    return (pixels / 255).astype(np.float32), np.array([answer["probabilities"] for answer in answers])
