"""Flurry's detectors, built of torchvision's parts. A strict load_state_dict takes a saved model."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torchvision.models import resnet18, resnet50
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FasterRCNN, FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import Conv2dNormActivation, FrozenBatchNorm2d, MultiScaleRoIAlign

TINY = {
    "short_side": 240,
    "long_side": 320,
    "anchor_size": 24,
    "anchor_scales": 2,
    "anchor_samples": 256,
    "candidates": 300,
    "proposals": 200,
    "test_candidates": 300,
    "test_proposals": 100,
    "region_samples": 64,
    "pyramid": 64,
    "roi_side": 5,
    "hidden": 256,
    "channels": 16,
}
RESNET = {
    "short_side": 800,
    "long_side": 1333,
    "anchor_size": 32,
    "anchor_scales": 1,
    "anchor_samples": 256,
    "candidates": 2000,
    "proposals": 2000,
    "test_candidates": 1000,
    "test_proposals": 1000,
    "region_samples": 512,
    "pyramid": 256,
    "roi_side": 7,
    "hidden": 1024,
    "trainable_stages": 3,
    "frozen_norm": 1,
}
DEFAULTS = {"faster_rcnn_tiny": TINY, "faster_rcnn_r18_fpn": RESNET, "faster_rcnn_r50_fpn": RESNET}


def tiny_backbone(options: Mapping[str, int]) -> nn.Module:
    def block(inputs: int, outputs: int, stride: int) -> Any:
        return Conv2dNormActivation(inputs, outputs, 3, stride, norm_layer=lambda n: nn.GroupNorm(8, n))

    widths = [options["channels"] * factor for factor in (1, 2, 4, 4, 4)]
    stages: OrderedDict[str, nn.Module] = OrderedDict(stage1=nn.Sequential(block(3, widths[0], 2)))
    for i in range(1, 5):
        stages[f"stage{i + 1}"] = nn.Sequential(
            block(widths[i - 1], widths[i], 2), block(widths[i], widths[i], 1)
        )
    returned = {"stage3": "0", "stage4": "1", "stage5": "2"}
    backbone: nn.Module = BackboneWithFPN(nn.Sequential(stages), returned, widths[2:], options["pyramid"])
    return backbone


def resnet_backbone(name: str, options: Mapping[str, int]) -> nn.Module:
    make = resnet18 if name == "faster_rcnn_r18_fpn" else resnet50
    body = make(norm_layer=FrozenBatchNorm2d)
    learning = body if options["frozen_norm"] else make(zero_init_residual=True)
    stages = [["conv1", "bn1"], ["layer1"], ["layer2"], ["layer3"], ["layer4"]]
    for index, parts in enumerate(stages):
        for part in parts:
            if index < len(stages) - options["trainable_stages"]:
                getattr(body, part).requires_grad_(False)
            else:
                setattr(body, part, getattr(learning, part))
    returned = {f"layer{i + 1}": str(i) for i in range(4)}
    widths = [body.inplanes // 8 << i for i in range(4)]
    backbone: nn.Module = BackboneWithFPN(body, returned, widths, options["pyramid"])
    return backbone


def build(name: str, classes: int, given: Mapping[str, int] | None = None) -> Any:
    """`classes` omits the background, which is torchvision's label 0. `given` are the model's options."""
    options = DEFAULTS[name] | dict(given or {})
    tiny = name == "faster_rcnn_tiny"
    levels, scales, side = 4 if tiny else 5, options["anchor_scales"], options["roi_side"]
    sizes = tuple(
        tuple(options["anchor_size"] * 2 ** (level + i / scales) for i in range(scales))
        for level in range(levels)
    )
    return FasterRCNN(
        tiny_backbone(options) if tiny else resnet_backbone(name, options),
        min_size=options["short_side"],
        max_size=options["long_side"],
        rpn_anchor_generator=AnchorGenerator(sizes, ((0.5, 1.0, 2.0),) * levels),
        rpn_batch_size_per_image=options["anchor_samples"],
        rpn_pre_nms_top_n_train=options["candidates"],
        rpn_post_nms_top_n_train=options["proposals"],
        rpn_pre_nms_top_n_test=options["test_candidates"],
        rpn_post_nms_top_n_test=options["test_proposals"],
        box_batch_size_per_image=options["region_samples"],
        box_roi_pool=MultiScaleRoIAlign(["0"] if tiny else ["0", "1", "2", "3"], side, 2),
        box_head=TwoMLPHead(options["pyramid"] * side * side, options["hidden"]),
        box_predictor=FastRCNNPredictor(options["hidden"], classes + 1),
    )


def run(
    model: Any,
    inputs: torch.Tensor,
    sizes: Sequence[tuple[int, int]],
    targets: list[dict[str, torch.Tensor]] | None = None,
) -> Any:
    """The model's forward pass, from a batch that is already resized, normalised and padded as Flurry's are.

    `sizes` are the pictures' heights and widths. Gives the losses when training, or else the detections.
    """
    features = model.backbone(inputs)
    proposals, first = model.rpn(ImageList(inputs, list(sizes)), features, targets)
    detections, second = model.roi_heads(features, proposals, list(sizes), targets)
    return first | second if model.training else detections
