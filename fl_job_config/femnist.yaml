# Handwritten characters, with a trainer for each of 105 writers. data/femnist holds LEAF's train/ and test/.
rounds: 60
model:
  layers:
    - {type: conv, outputs: 16, kernel: 5}
    - batch_norm
    - relu
    - {type: max_pool, kernel: 2}
    - {type: conv, outputs: 32, kernel: 5}
    - batch_norm
    - relu
    - {type: max_pool, kernel: 2}
    - linear
data:
  format: leaf
  path: data/femnist
  partition: natural
  classes: 62
federation:
  trainers: 105
  per_round: 15
local:
  epochs: 1
  batch_size: 10
  lr: 0.03
evaluate:
  every: 10
