# The FedAvg paper's convolutional network, on shards from `fl_data split --nodes 4 --out mid_data/mnist`.
rounds: 10
model:
  name: mnist_cnn
data:
  path: mid_data/mnist/{id}
  classes: 10
federation:
  trainers: 4
local:
  epochs: 1
  batch_size: 32
  lr: 0.05
  momentum: 0.9
  weight_decay: 5.0e-4
  schedule: {name: cosine, length: 10, floor: 0.05}
