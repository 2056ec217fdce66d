model:
  name: gru4rec
  options:
    tied: true
    dropout: 0.25
rounds: 16
data:
  path: mid_data/node4/{id}
federation:
  trainers: 4
local:
  epochs: 1
  batch_size: 125
  optimizer: adagrad
  lr: 0.1
  keep_optimizer: true
