"""Detectors that start from timm's ImageNet weights, or from a model that torchvision made."""

import json
import re
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torchvision import models

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from federation import assignments
from pretrained import imagenet_folder
from rogue import shared_places
from support import refused, run

R18, R50 = "faster_rcnn_r18_fpn", "faster_rcnn_r50_fpn"
BODY = "backbone.body."
PREDICTOR = [
    f"roi_heads.box_predictor.{a}.{b}" for a in ("cls_score", "bbox_pred") for b in ("weight", "bias")
]


def arguments(folder, name, weights, classes=("cat", "dog"), options=None):
    model = {"name": name, "weights": weights and str(weights), "options": options or {}}
    (folder / "job.yaml").write_text(json.dumps({"model": model, "data": {"path": "data/{id}"}}))
    return ["job.yaml", *assignments({"data.classes": classes, "federation.trainers": 1})]


def generate(folder, *request, **options):
    """What fl_jobgen said, its report, and the model that its folders hold between them."""
    result = run("fl_jobgen", *arguments(folder, *request, **options), "--json", cwd=folder)
    config = folder / "fl_job_config"
    tensors = json.loads((config / "server0/role.json").read_text())["tensors"]
    vector = load_file(config / "server0/weights.safetensors")["values_from_0"]
    places, _ = shared_places(tensors)
    model = {t["name"]: vector[places[t["name"]]].reshape(t["shape"]) for t in tensors if t["name"] in places}
    if (config / "trainer0/resident.safetensors").exists():
        model |= load_file(config / "trainer0/resident.safetensors")
    return result.stderr, json.loads(result.stdout), model


@pytest.mark.parametrize(("name", "network"), [(R18, "resnet18"), (R50, "resnet50")])
def test_an_imagenet_backbone_fills_the_body(tmp_path, name, network):
    folder = imagenet_folder(network)
    said, report, model = generate(tmp_path, name, folder)
    stored = load_file(folder / "model.safetensors")
    unused = {key for key in stored if key.startswith("fc.") or key.endswith("num_batches_tracked")}
    assert set(report["weights"]["unused"]) == unused
    assert set(report["weights"]["matched"]) == {BODY + key for key in stored.keys() - unused}
    assert set(report["weights"]["fresh"]) == {key for key in model if not key.startswith(BODY)}
    assert all(torch.equal(model[BODY + key], stored[key]) for key in stored.keys() - unused)
    for words in (
        "(backbone.body.*)",
        "(backbone.fpn.*, rpn.*, roi_heads.*)",
        "(*.num_batches_tracked, fc.*)",
    ):
        assert words in said
    assert "warning" not in said and len(said.splitlines()) == 5


def test_another_backbone_is_refused_by_its_first_difference(tmp_path):
    def refuse(name, tensors, *words):
        save_file(tensors, tmp_path / "other.safetensors")
        refused("fl_jobgen", *arguments(tmp_path, name, "other.safetensors"), words=words, cwd=tmp_path)

    small, large = (load_file(imagenet_folder(f"resnet{depth}") / "model.safetensors") for depth in (18, 50))
    refuse(R18, large, "layer1.0.conv1.weight has shape 64x64x1x1, but the model needs 64x64x3x3", R18)
    refuse(R50, small, "has no tensor layer1.0.downsample.0.weight", R50)
    refuse(R18, models.resnet34().state_dict(), "has layer1.2.", "which the model lacks")
    refuse(R18, {key: small[key] for key in small if "layer4" not in key}, "has no tensor layer4.0.")
    refuse(R18, small | {"bn1.running_var": -small["bn1.running_var"]}, "bn1.running_var holds a negative")
    refuse("faster_rcnn_tiny", small, "nor any other of this model's")


@pytest.mark.parametrize("published", [False, True])
def test_torchvisions_detector_is_taken_whole_or_without_its_predictor(tmp_path, published):
    """Its published checkpoints have older names, which load_state_dict renames."""
    theirs = models.detection.fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None, num_classes=3)
    state = {
        key: values.bfloat16() for key, values in theirs.state_dict().items() if values.is_floating_point()
    }
    older = re.compile(r"(?<=_blocks\.\d)\.0|(?<=rpn\.head\.conv)\.0\.0")
    stored = {older.sub("", key) if published else key: values for key, values in state.items()}
    assert (stored.keys() != state.keys()) == published
    theirs.load_state_dict(stored)
    save_file(stored, tmp_path / "theirs.safetensors")

    classes = ["cat", "dog", "hen"] if published else ["cat", "dog"]
    said, report, model = generate(tmp_path, R50, "theirs.safetensors", classes)
    fresh = PREDICTOR if published else []
    assert report["weights"]["fresh"] == fresh and model.keys() == state.keys()
    assert all(torch.equal(model[key], state[key].float()) for key in state.keys() - fresh)
    assert (
        "(roi_heads.box_predictor.*), since the file does not predict this job's classes" in said
    ) == published
    if not published:
        assert report["parameters"] == sum(parameter.numel() for parameter in theirs.parameters())


def test_a_predictor_for_as_many_classes_of_other_names_starts_fresh(tmp_path):
    _, _, model = generate(tmp_path, "faster_rcnn_tiny", None)
    card = json.loads((tmp_path / "fl_job_config/server0/role.json").read_text())["model"]
    save_file(
        {key: values.clone() for key, values in model.items()},
        tmp_path / "ours.safetensors",
        {"flurry.model": json.dumps(card)},
    )
    for classes, fresh in ((["cat", "dog"], []), (["car", "bus"], PREDICTOR)):
        assert (
            generate(tmp_path, "faster_rcnn_tiny", "ours.safetensors", classes)[1]["weights"]["fresh"]
            == fresh
        )


def test_without_weights_nothing_is_frozen_unless_the_recipe_insists(tmp_path):
    said, report, model = generate(tmp_path, R18, None)
    assert "from scratch" in said and "frozen" not in said
    assert report["update_bytes"] == 4 * sum(values.numel() for values in model.values())
    said, _, _ = generate(tmp_path, R18, None, options={"trainable_stages": 3})
    assert "warning: frozen, but never trained" in said and "backbone.body.layer1.*" in said
