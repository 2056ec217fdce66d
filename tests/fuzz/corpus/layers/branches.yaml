name: custom
input: [3, 12, 15]
preprocessing: {divide_by: 255}
labels: [a, b, c]
layers:
  - {input: [3, 12, 15], divide_by: 1}
  - {conv: 8, kernel: [3, 5], padding: same, bias: false, init: {normal: 0.1}, l2: 0.01}
  - batch_norm
  - {prelu: false, name: block}
  - nn.Conv2d: {out_channels: 8, kernel_size: 3, padding: 1, groups: 4, activation: tanh}
  - group_norm: 2
  - add: [block, gn1]
  - {avg_pool: 3, stride: 2, padding: 1, ceil: true, name: left}
  - {max_pool: 2, padding: 1, inputs: block}
  - {slice: -3, axis: 1}
  - concat: [left, slice1]
  - {lrn: 3, within_channel: true}
  - reduce: {op: mean, axis: [-1]}
  - dropout: 0.5
  - linear
  - {type: loss, top_k: 2}
