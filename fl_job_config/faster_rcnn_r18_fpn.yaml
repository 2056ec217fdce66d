# Set model.weights to a folder that holds timm/resnet18.a1_in1k. Without it, the backbone trains from scratch.
# The options suit a CPU; with none, the model has torchvision's sizes.
model:
  name: faster_rcnn_r18_fpn
  options:
    short_side: 192
    long_side: 320
    anchor_size: 16
    candidates: 300
    proposals: 300
    test_candidates: 300
    test_proposals: 100
    region_samples: 64
rounds: 30
data:
  path: mid_data/detection/{id}
federation:
  trainers: 2
local:
  steps: 20
  batch_size: 1
  optimizer: adam
  lr: 0.0003
  keep_optimizer: true
  schedule:
    name: cosine
    warmup: 3
evaluate:
  every: 15
