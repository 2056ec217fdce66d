model:
  name: mnist_mlp
rounds: 10
data:
  path: mid_data/mnist/{id}
federation:
  trainers: 4
local:
  epochs: 1
  batch_size: 32
  lr: 0.05
