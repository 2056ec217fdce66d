# Predicts clicks on adverts from Criteo's columns, with a hashed embedding for each categorical one:
#   fl_data split train.csv --nodes 4 --out mid_data/ctr
model:
  layers:
    - {type: embedding, name: embedding, outputs: 8, init: {type: normal, std: 0.01}}
    - {type: concat, inputs: [input, embedding]}
    - linear: 64
    - relu
    - linear: 1
rounds: 10
data:
  format: csv
  path: mid_data/ctr/{id}
  test: 0.2
  label: Label
  classes: 2
  columns:
    Id: ignore
    I*: {log: true, flag: true}
    C*: {hash: 1000}
federation:
  trainers: 4
local:
  epochs: 1
  batch_size: 32
  optimizer: adam
  lr: 0.001
