version: 1
name: mnist_softmax
seed: 1
rounds: 2
job_dir: strategies/fedadam-topk
model:
  name: null
  layers:
  - linear: 2
  - linear
  file: null
  options: {}
  weights: null
  private: []
  frozen: []
data:
  format: auto
  path: data/{id}
  test: null
  validation: 0.0
  partition: none
  alpha: 0.5
  seed: 1
  classes: 210
  input: null
  num_steps: 20
  vocabulary: null
  columns: {}
  layout: auto
  flip: 0.5
  label: null
  positive: null
  missing: null
  site: null
  scaling: pooled
federation:
  trainers: 2
  per_round: 2
  over_select: 0
  balance_work: false
  min_per_round: 2
  strict_minimum: false
  servers: 1
  join_timeout: 120.0
  peer_timeout: 30.0
  round_timeout: null
  give_up_after: 3600.0
  keys: {}
  revoked: []
  max_samples: null
  max_weight: null
  max_update_norm: null
  transfer_memory: 28
local:
  epochs: 1
  steps: null
  batch_size: 32
  optimizer: sgd
  lr: 0.05
  lr_multipliers: {}
  momentum: 0.0
  weight_decay: 0.0
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-08
  rho: null
  accumulator: 0.0
  clip: null
  clip_value: null
  schedule:
    name: constant
    unit: round
    warmup: 0
    every: 10
    factor: null
    power: 0.75
    length: null
    floor: 0.0
  keep_optimizer: false
  device: auto
  tf32: false
  deterministic: true
  threads: 1
evaluate:
  every: 1
  trainers: all
stop:
  metric: null
  target: null
  patience: null
  min_delta: 0.0
  mode: auto
strategy:
  name: fedadam
  mu: 0.01
  server_lr: null
  momentum: 0.9
  beta1: 0.9
  beta2: 0.99
  tau: 0.001
  buffer: null
  staleness_power: 0.5
  trim: 0.2
  byzantine: null
  keep: null
  compression: topk
  topk_fraction: 0.1
privacy:
  secure_aggregation: false
  dp:
    level: null
    epsilon: null
    noise: null
    max_epsilon: null
    delta: 1.0e-05
    clip: 1.0
    test_metrics: false
network:
  scheduler: 127.0.0.1:9091
  servers: null
  server_port: 8181
  trainer_port: 9000
  dashboard: 127.0.0.1:8090
  server_status: 127.0.0.1:8700
  local_sockets: true
