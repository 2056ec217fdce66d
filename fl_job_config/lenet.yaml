# A small convolutional network, on shards from `fl_data split --nodes 4 --out mid_data/mnist`.
rounds: 10
model:
  name: lenet
data:
  path: mid_data/mnist/{id}
  classes: 10
federation:
  trainers: 4
local:
  epochs: 1
  batch_size: 32
  lr: 0.15
