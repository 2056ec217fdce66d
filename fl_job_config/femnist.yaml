# Handwritten characters, with a trainer for each of 105 writers. data/femnist holds LEAF's train/ and test/.
rounds: 100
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
  classes: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9,
    A, B, C, D, E, F, G, H, I, J, K, L, M, "N", O, P, Q, R, S, T, U, V, W, X, "Y", Z,
    a, b, c, d, e, f, g, h, i, j, k, l, m, "n", o, p, q, r, s, t, u, v, w, x, "y", z]
federation:
  trainers: 105
  per_round: 15
local:
  epochs: 1
  batch_size: 10
  lr: 0.1
  schedule: {name: cosine, length: 100, floor: 0.1}
evaluate:
  every: 10
