version: 1
name: mnist_softmax
seed: 1
rounds: 2
job_dir: job
model:
  name: mnist_softmax
  options: {}
  weights: null
  private: []
  frozen: []
data:
  format: auto
  path: data/{id}
  test: null
  validation: 0
  partition: none
  alpha: 0.5
  seed: 1
  classes: 210
  vocabulary: null
  label: null
federation:
  trainers: 2
  per_round: 2
  min_per_round: 2
  servers: 2
  join_timeout: 120
  peer_timeout: 30
  round_timeout: null
  give_up_after: 3600
  keys: {}
  revoked: []
  max_samples: null
  max_weight: null
  max_update_norm: null
  transfer_memory: 28
local:
  epochs: null
  steps: 2
  batch_size: 4
  optimizer: adam
  lr: 0.05
  momentum: 0
  weight_decay: 0
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-08
  clip: null
  schedule:
    name: constant
    warmup: 0
    every: 10
    factor: null
    length: null
    floor: 0
  keep_optimizer: true
  device: auto
  threads: 1
evaluate:
  every: 1
  trainers: all
stop: null
strategy:
  name: fedavg
  compression: none
privacy:
  secure_aggregation: false
  dp: null
network:
  scheduler: 127.0.0.1:9091
  servers: null
  server_port: 8181
  trainer_port: 9000
  dashboard: 127.0.0.1:8090
  local_sockets: true
