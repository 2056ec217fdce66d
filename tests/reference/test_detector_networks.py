"""Whole detectors against torchvision's: tensors, RoIAlign, losses, gradients and detections."""

import copy

import detector_twins
import numpy as np
import pytest
import torch
from detector_driver import FROZEN, PARAMETER, STATISTIC, Detector, in_pixels, random_batch, tensor
from nn_driver import PATHS, PATHS_AND_THREADS, assert_near, distance
from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops import FrozenBatchNorm2d, roi_align

TINY, R18, R50 = detector_twins.DEFAULTS
CLASSES = 3
LOSSES = ["loss_objectness", "loss_rpn_box_reg", "loss_classifier", "loss_box_reg"]
SMALL = {"short_side": 96, "long_side": 128, "anchor_size": 12, "region_samples": 12, "test_proposals": 20}
NARROW = SMALL | {"pyramid": 24, "hidden": 40}


def pair(name, options):
    """Ours, and a twin with no weight at a special value."""
    torch.manual_seed(1)
    twin = detector_twins.build(name, CLASSES, options)
    for key, values in twin.state_dict().items():
        if values.dim() > 1:
            values.normal_(0, (0.3 if "rpn.head.bbox" in key else 1.3) / values[0].numel() ** 0.5)
        elif key.endswith(("weight", "running_var")):
            values.uniform_(0.6, 1.4).mul_(0.3 if key.endswith("bn3.weight") else 1)
        elif values.is_floating_point():
            values.normal_(0, 0.1)
    return Detector({"model": name, "classes": CLASSES, "options": options}), twin


def kinds_of(twin):
    kinds = dict.fromkeys((key for key in twin.state_dict() if "num_batches" not in key), FROZEN)
    kinds |= {key: PARAMETER for key, weight in twin.named_parameters() if weight.requires_grad}
    for key, module in twin.named_modules():
        if isinstance(module, nn.BatchNorm2d):
            kinds |= {f"{key}.running_mean": STATISTIC, f"{key}.running_var": STATISTIC}
    return kinds


def stock(backbone):
    """As fasterrcnn_resnet50_fpn builds it on a pretrained backbone."""
    made = resnet_fpn_backbone(backbone_name=backbone, weights=None, norm_layer=FrozenBatchNorm2d)
    return FasterRCNN(made, CLASSES + 1)


@pytest.mark.parametrize(
    ("name", "options", "make"),
    [
        (TINY, {}, None),
        (R18, {}, lambda: stock("resnet18")),
        (R50, {}, lambda: stock("resnet50")),
        (R18, NARROW | {"trainable_stages": 5, "frozen_norm": 0}, None),
        (R18, NARROW | {"trainable_stages": 1, "frozen_norm": 0}, None),
    ],
)
def test_torchvision_loads_our_tensors_strictly_and_starts_and_freezes_its_own_alike(name, options, make):
    torch.manual_seed(1)
    ours = Detector({"model": name, "classes": CLASSES, "options": options}, seed=1)
    twin = make() if make else detector_twins.build(name, CLASSES, options)
    assert ours.kinds == kinds_of(twin)
    theirs = twin.state_dict()
    for key, values in ours.start.items():
        if theirs[key].min() == theirs[key].max():
            assert (values == theirs[key].numpy()).all(), key
        elif values.size >= 100:  # within six standard errors
            assert abs(values.std() / theirs[key].std().item() - 1) < 6 / values.size**0.5, key
    twin.load_state_dict({key: tensor(values) for key, values in ours.start.items()}, strict=True)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("channels", "side"), [(3, 7), (20, 2), (32, 1)])
def test_roi_align_and_its_gradient_are_torchvisions_for_any_box(channels, side, path):
    torch.manual_seed(1)
    count, values = 40, channels * side * side
    layers = nn.ModuleDict(
        {
            "fine": nn.Conv2d(3, channels, 3, 1, 1),
            "coarse": nn.Conv2d(3, channels, 3, 2, 1),
            "objectness": nn.Conv2d(3, 1, 1),
            "shifts": nn.Conv2d(3, 4, 1),
            "logits": nn.Linear(values, values),
            "deltas": nn.Linear(values, 4 * values),
        }
    )
    layers.logits.weight.data, layers.logits.bias.data = torch.eye(values), torch.zeros(values)
    batch = random_batch(3, [(21, 30, 0), (21, 30, 0)], 1, multiple=1)
    corners = torch.rand(2 * count, 2) * 24 - 5
    boxes = torch.cat([corners, corners + torch.rand(2 * count, 2) ** 3 * 30], 1)  # many pass an edge
    boxes[:5] = torch.tensor(
        [[0, 0, 30, 21], [0, 0, 15, 11], [4, 4, 4, 4], [-9, -9, -3, -3], [29, 20, 30, 21]]
    )
    ours = Detector({"probe": {"channels": channels, "side": side, "regions": count}})
    records = ours.run(layers, [(batch, False), (batch, True)], path, [boxes], rate=0.1)
    regions = records.take_plan()[1]
    pooled = records.take_detections(batch)[0].reshape(2 * count, values)
    records.take_plan(), records.take(np.float64)

    rois = torch.cat([tensor(regions["picture"])[:, None], boxes], 1)
    fine, coarse = (roi_align(layers[key](batch.inputs), rois, side, 1, 2) for key in ("fine", "coarse"))
    expected = torch.where(tensor(regions["level"])[:, None] == 0, fine.flatten(1), coarse.flatten(1))
    assert_near(pooled, expected.detach().numpy(), 1e-5, "the output")
    nn.functional.cross_entropy(expected, torch.zeros(2 * count).long()).backward()
    gradients = ours.take_ending(records)[1]
    for key in ("fine", "coarse"):
        assert_near(gradients[f"{key}.weight"], layers[key].weight.grad.numpy(), 1e-4, key)


def twin_losses(twin, name, batch, anchors, regions):
    """torchvision samples what we did, and finds their labels and targets for itself."""
    per_picture = range(len(batch.sizes))

    def same_anchors(labels):
        height, width = batch.inputs.shape[2:]
        strides = [(8 if name == TINY else 4) << level for level in range(4)]
        cells = [-(-height // stride) * -(-width // stride) for stride in strides]
        index = np.cumsum([0, *cells])[anchors["level"]] * twin.rpn.head.cls_logits.out_channels
        chosen = torch.zeros(len(labels), len(labels[0]), dtype=torch.bool)
        chosen[tensor(anchors["picture"]), index + anchors["index"]] = True
        return [[chosen[i] & (labels[i] == label) for i in per_picture] for label in (1, 0)]

    boxes = [tensor(in_pixels(regions[regions["picture"] == i], name)).double() for i in per_picture]
    twin.rpn.fg_bg_sampler = same_anchors
    twin.roi_heads.add_gt_proposals = lambda *_: boxes
    twin.roi_heads.subsample = lambda labels: [torch.arange(len(each)) for each in labels]
    losses = detector_twins.run(twin, batch.inputs.double(), batch.sizes, batch.targets(torch.float64))
    return torch.stack([losses[key] for key in LOSSES])


def check_steps(name, options, batches, path="", threads=1, clip=0):
    ours, twin = pair(name, options)
    rate, before = 1e-3, copy.deepcopy(twin.state_dict())
    records = ours.run(
        twin, [(batch, True) for batch in batches], path, threads=threads, rate=rate, clip=clip
    )
    weights = {key: weight for key, weight in twin.double().named_parameters() if weight.requires_grad}
    rule = torch.optim.SGD(weights.values(), rate, momentum=0.9)
    for batch in batches:
        losses = twin_losses(twin, name, batch, *records.take_plan())
        np.testing.assert_allclose(records.take(np.float64) / len(batch.sizes), losses.detach(), rtol=1e-4)
        rule.zero_grad()
        losses.sum().backward()
        assert not clip or nn.utils.clip_grad_norm_(weights.values(), clip) > clip
        rule.step()
    after, velocities = ours.take_ending(records)
    for key, values in twin.state_dict().items():
        if key in weights:
            # A ReLU whose input is within rounding of zero may fall either way, so single values can differ.
            expected = rule.state[weights[key]]["momentum_buffer"].numpy()
            assert (
                distance(velocities[key], expected) < 2e-3 if expected.any() else not velocities[key].any()
            ), key
        if ours.kinds.get(key) == FROZEN:
            assert (after[key] == before[key].numpy()).all(), key
        elif key in after:
            assert_near(after[key], values.numpy(), 1e-4, key)


def mixed_batches():
    """The first is the largest in one direction only, and leaves its values behind in the others' padding."""
    pictures = [[(96, 128, 7), (70, 50, 0), (90, 100, 2)], [(128, 60, 4)], [(64, 96, 0)]]
    return [random_batch(seed, each, CLASSES) for seed, each in enumerate(pictures)]


@pytest.mark.parametrize(("path", "threads"), PATHS_AND_THREADS)
def test_tiny_takes_torchvisions_steps_on_batches_of_changing_sizes(path, threads):
    check_steps(TINY, NARROW, mixed_batches(), path, threads)


def test_tiny_has_torchvisions_gradient_at_its_own_size_and_clips_it():
    check_steps(TINY, {}, [random_batch(1, [(240, 320, 12)], CLASSES)], clip=0.5)


def test_a_batch_with_no_object_has_torchvisions_gradient():
    check_steps(TINY, NARROW, [random_batch(1, [(96, 128, 0), (40, 40, 0)], CLASSES)])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (R18, {}),
        (R18, {"trainable_stages": 5, "frozen_norm": 0}),
        pytest.param(R50, {}, marks=pytest.mark.slow),
    ],
)
def test_a_resnet_has_torchvisions_losses_and_gradients(name, options):
    check_steps(name, NARROW | options, [random_batch(1, [(96, 128, 7), (70, 50, 0)], CLASSES)])


def calibrate_and_detect(twin, batch):
    """Scales the output layers so that no score saturates: torchvision ranks proposals after the sigmoid."""
    head, predictor = twin.rpn.head, twin.roi_heads.box_predictor
    spreads = {head.cls_logits: 1, head.bbox_pred: 0.3, predictor.cls_score: 1, predictor.bbox_pred: 1}

    def rescale(layer, inputs, output):
        if layer in spreads:
            layer.weight *= spreads.pop(layer) / output.std()
            return layer(*inputs)

    for layer in spreads:
        layer.register_forward_hook(rescale)
    with torch.no_grad():
        return detector_twins.run(twin.eval(), batch.inputs, batch.sizes)


@pytest.mark.parametrize(
    ("name", "options", "pictures"),
    [
        (TINY, {}, [(240, 320, 0), (320, 200, 0)]),
        (R18, {"short_side": 160, "long_side": 256, "test_proposals": 100}, [(160, 230, 0), (200, 160, 0)]),
        (R50, {"short_side": 256, "long_side": 320, "test_proposals": 100}, [(256, 300, 0)]),
        pytest.param(R50, {}, [(800, 1199, 0)], marks=pytest.mark.slow),
    ],
)
def test_a_whole_forward_pass_finds_torchvisions_detections(name, options, pictures):
    ours, twin = pair(name, options)
    batch = random_batch(4, pictures, CLASSES)
    expected = calibrate_and_detect(twin, batch)
    records = ours.run(twin, [(batch, False)])
    records.take_plan()
    for found, theirs in zip(records.take_detections(batch)[1], expected, strict=True):
        assert len(found) == len(theirs["boxes"]) > 10
        assert np.ptp(found["score"]) > 0.01
        # Scores within rounding of each other may come in either order.
        rows = torch.cat([theirs["boxes"], theirs["labels"][:, None] - 1, 100 * theirs["scores"][:, None]], 1)
        mine = tensor(np.column_stack([found["box"], found["label"], 100 * found["score"]])).float()
        apart = torch.cdist(rows, mine, np.inf)
        assert max(apart.min(0)[0].max(), apart.min(1)[0].max()) < 0.01
