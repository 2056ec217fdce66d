model:
  name: gru4rec
  options:
    tied: true
    dropout: 0.25
rounds: 14
data:
  path: mid_data/node4/{id}
federation:
  trainers: 4
local:
  epochs: 1
  batch_size: 125
  optimizer: adagrad
  lr: 0.2
  lr_multipliers:
    "gru.*": 0.5
  keep_optimizer: true
