# DP-SGD, in which each trainer spends its own epsilon of 3:
#   fl_data split MNIST_FOLDER --nodes 4 --out mid_data/mnist
# The network is a narrow lenet with group norm, which learns much more for the same noise.
rounds: 8
model:
  layers:
    - conv: {outputs: 16, kernel: 5}
    - relu
    - max_pool: 2
    - group_norm: 4
    - conv: {outputs: 32, kernel: 5}
    - relu
    - max_pool: 2
    - group_norm: 4
    - linear
data:
  path: mid_data/mnist/{id}
  classes: 10
federation:
  trainers: 4
local:
  epochs: 1
  batch_size: 250
  lr: 1.5
  schedule: cosine
privacy:
  dp: {level: sample, epsilon: 3, delta: 1e-5, clip: 1}
