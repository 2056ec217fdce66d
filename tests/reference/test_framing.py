"""Batches of scenes against torchvision's GeneralizedRCNNTransform."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.models.detection.transform import GeneralizedRCNNTransform

DRIVER = Path(os.environ.get("FL_BUILD", "build")) / "tests" / "reference" / "scene_driver"
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@pytest.mark.parametrize(("short", "long", "multiple"), [(60, 80, 8), (100, 167, 32)])
def test_sizes_boxes_and_padding_agree_and_so_do_enlarged_pixels(tmp_path, short, long, multiple):
    random = np.random.default_rng(short)
    images, targets = [], []
    for index, (height, width) in enumerate(random.integers(10, 200, (60, 2))):
        pixels = random.integers(0, 256, (height, width, 3), np.uint8)
        box = (random.uniform([0, 0, 0.6, 0.6], [0.4, 0.4, 1, 1]) * [width, height, width, height]).tolist()
        corners = "".join(
            f"<{k}>{v}</{k}>" for k, v in zip(["xmin", "ymin", "xmax", "ymax"], box, strict=True)
        )
        Image.fromarray(pixels).save(tmp_path / f"{index:02}.png")
        (tmp_path / f"{index:02}.xml").write_text(
            f"<annotation><object><name>a</name><bndbox>{corners}</bndbox></object></annotation>"
        )
        images.append(torch.from_numpy(pixels).permute(2, 0, 1) / 255)
        targets.append({"boxes": torch.tensor([box])})
    command = [DRIVER, tmp_path, *map(str, (short, long, multiple, 0)), tmp_path / "values"]
    ours = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=60).stdout)
    values = np.fromfile(tmp_path / "values", np.float32).reshape(ours["shape"])
    transform = GeneralizedRCNNTransform(short, long, MEAN, DEVIATION, size_divisible=multiple)
    theirs, resized = transform.eval()(images, targets)
    assert values.shape == theirs.tensors.shape
    for index, (height, width) in enumerate(theirs.image_sizes):
        scene = ours["scenes"][index]
        assert scene["size"] == [width, height]
        np.testing.assert_allclose(scene["objects"][0][1:5], resized[index]["boxes"][0], atol=1e-4)
        expected = theirs.tensors[index].clone()
        if height < images[index].shape[1] or width < images[index].shape[2]:
            source = transform.normalize(images[index])[None]
            smooth = torch.nn.functional.interpolate(source, (height, width), mode="bilinear", antialias=True)
            expected[:, :height, :width] = smooth[0]
        np.testing.assert_allclose(
            values[index], expected, atol=0.51 / 255 / min(DEVIATION)
        )  # ours has 8 bits
