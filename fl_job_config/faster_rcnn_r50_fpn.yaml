# Set model.weights to a folder that holds timm/resnet50.a1_in1k. Without it, the backbone trains from scratch.
# It has torchvision's sizes, which need a GPU. For a CPU, copy the options of faster_rcnn_r18_fpn.yaml.
model:
  name: faster_rcnn_r50_fpn
rounds: 30
data:
  path: mid_data/detection/{id}
federation:
  trainers: 2
local:
  steps: 20
  batch_size: 2
  optimizer: adam
  lr: 0.0001
  keep_optimizer: true
  schedule:
    name: cosine
    warmup: 3
evaluate:
  every: 10
