name: custom
input: [1, 8, 8]
preprocessing: {divide_by: 255}
labels: [a, b]
layers: [global_max_pool: 4, reshape: [2, -1], {gru: 5, layers: 2}, elu, {rnn: 4, sequence: true}, last_step,
         flatten, scale: 2, {linear: 1, bias_init: {type: uniform, min: -1, max: 1}}, sigmoid]
