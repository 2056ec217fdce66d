"""The host's part of a detector against torchvision's, given the very same outputs of the layers."""

import detector_twins
import numpy as np
import pytest
import torch
from detector_driver import Detector, in_pixels, random_batch, tensor
from torchvision.models.detection.image_list import ImageList
from torchvision.ops.poolers import LevelMapper

CLASSES = 6
NARROW = {"pyramid": 8, "hidden": 8, "roi_side": 1}
EVERYTHING = {"anchor_samples": 1 << 14, "region_samples": 1 << 14}
CASES = {
    "tiny": ("faster_rcnn_tiny", [(240, 320, 14), (320, 171, 1), (33, 90, 0)]),
    "small": ("faster_rcnn_r18_fpn", [(150, 200, 40), (220, 97, 3)]),
    "full size": ("faster_rcnn_r18_fpn", [(800, 1333, 30), (1100, 800, 0)]),
}


class Trial:
    """A batch, and random outputs of the first stage for it."""

    def __init__(self, case, options=None):
        torch.manual_seed(1)
        self.name, pictures = CASES[case]
        options = NARROW | (options or {})
        self.ours = Detector({"model": self.name, "classes": CLASSES, "options": options})
        self.twin = detector_twins.build(self.name, CLASSES, options)
        self.batch = random_batch(2, pictures, CLASSES)
        count, _, height, width = self.batch.inputs.shape
        strides = (8, 16, 32, 64) if self.name == "faster_rcnn_tiny" else (4, 8, 16, 32, 64)
        grids = [torch.empty(count, 1, -(-height // stride), -(-width // stride)) for stride in strides]
        self.anchors = self.twin.rpn.anchor_generator(ImageList(self.batch.inputs, self.batch.sizes), grids)
        self.counts = [grid[0].numel() * self.twin.rpn.head.cls_logits.out_channels for grid in grids]
        # No two scores are near enough to tie. A few deltas pass the limit on growth.
        total = sum(self.counts)
        self.objectness = torch.stack([torch.randperm(total) / total * 4 - 4 for _ in range(count)])
        self.deltas = torch.randn(count, total, 4) * torch.where(torch.rand(count, total, 1) < 0.02, 4, 0.15)

    def plan(self, trains, extra=()):
        levels = zip(self.objectness.split(self.counts, 1), self.deltas.split(self.counts, 1), strict=True)
        arrays = [*self.batch.arrays(), *(part for level in levels for part in level), *extra]
        return self.ours.call("plan", [(self.batch, trains)], arrays)

    def proposals(self, trains):
        rpn = self.twin.rpn.train(trains)
        boxes = rpn.box_coder.decode(self.deltas.flatten(0, 1), self.anchors).view(self.deltas.shape)
        return rpn.filter_proposals(boxes, self.objectness, self.batch.sizes, self.counts)[0]


@pytest.mark.parametrize("everything", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_sampled_anchors_have_torchvisions_labels_targets_and_balance(case, everything):
    trial = Trial(case, EVERYTHING if everything else {})
    samples, _ = trial.plan(True).take_plan()
    rpn = trial.twin.rpn
    labels, matched = rpn.assign_targets_to_anchors(trial.anchors, trial.batch.targets())
    deltas = rpn.box_coder.encode(matched, trial.anchors)
    positives, negatives = rpn.fg_bg_sampler(labels)
    assert sum(mask.sum() for mask in positives) > 20
    for picture in range(len(labels)):
        ours = samples[samples["picture"] == picture]
        index = np.cumsum([0, *trial.counts])[ours["level"]] + ours["index"]
        is_object = ours["is_object"] == 1
        assert (np.diff(index) > 0).all()
        assert (labels[picture][index].numpy() == ours["is_object"]).all()
        assert (is_object.sum(), (~is_object).sum()) == (positives[picture].sum(), negatives[picture].sum())
        np.testing.assert_allclose(ours["deltas"][is_object], deltas[picture][index[is_object]], atol=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_training_regions_are_torchvisions_proposals_and_objects_with_their_targets(case):
    trial = Trial(case, EVERYTHING)
    _, regions = trial.plan(True).take_plan()
    heads = trial.twin.roi_heads
    boxes, _, labels, deltas = heads.select_training_samples(trial.proposals(True), trial.batch.targets())
    for picture in range(len(boxes)):
        ours = regions[regions["picture"] == picture]
        assert len(ours) == len(boxes[picture])
        # Each of theirs is paired with one of ours; boxes cut to the whole picture can be equal.
        apart, pairs = torch.cdist(boxes[picture], tensor(in_pixels(ours, trial.name)), np.inf).min(1)
        assert apart.max() < 1e-3
        ours, is_object = ours[pairs], labels[picture].numpy() > 0
        assert (ours["target"] == labels[picture].numpy()).all()
        np.testing.assert_allclose(ours["deltas"][is_object], deltas[picture][is_object], atol=1e-3)


@pytest.mark.parametrize("case", CASES)
def test_regions_are_balanced_as_torchvisions(case):
    trial = Trial(case, {"region_samples": 40})
    _, regions = trial.plan(True).take_plan()
    labels = trial.twin.roi_heads.select_training_samples(trial.proposals(True), trial.batch.targets())[2]
    for picture, expected in enumerate(labels):
        ours = regions[regions["picture"] == picture]["target"]
        assert (len(ours), (ours > 0).sum()) == (len(expected), (expected > 0).sum())


@pytest.mark.parametrize("sureness", [0, -6])  # far more than 100 detections, and fewer
@pytest.mark.parametrize("case", CASES)
def test_proposals_their_levels_and_detections_are_torchvisions(case, sureness):
    trial = Trial(case)
    proposals = trial.proposals(False)
    logits = 1.5 * torch.randn(sum(map(len, proposals)), CLASSES + 1)
    logits[:, 0] -= 1.3 * sureness
    deltas = torch.randn(len(logits), 4 * (CLASSES + 1))
    records = trial.plan(False, [logits, deltas])
    _, regions = records.take_plan()
    np.testing.assert_allclose(in_pixels(regions, trial.name), torch.cat(proposals), atol=1e-3)
    levels = 0 if trial.name == "faster_rcnn_tiny" else LevelMapper(2, 5)(proposals).numpy()
    assert (regions["level"] == levels).all()
    assert case != "full size" or set(regions["level"]) == {0, 1, 2, 3}

    expected = trial.twin.roi_heads.postprocess_detections(logits, deltas, proposals, trial.batch.sizes)
    for ours, boxes, scores, labels in zip(records.take_detections(trial.batch)[1], *expected, strict=True):
        assert len(ours) == len(boxes) > 0
        assert (ours["label"] + 1 == labels.numpy()).all()
        np.testing.assert_allclose(ours["score"], scores, atol=1e-6)
        np.testing.assert_allclose(ours["box"], boxes, atol=2e-3)
