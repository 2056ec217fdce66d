model:
  name: faster_rcnn_tiny
rounds: 600
data:
  path: mid_data/detection/{id}
federation:
  trainers: 2
local:
  steps: 5
  batch_size: 1
  optimizer: adam
  lr: 0.001
  keep_optimizer: true
  schedule:
    name: cosine
    warmup: 20
evaluate:
  every: 100
