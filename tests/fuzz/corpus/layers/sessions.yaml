name: custom
input: sessions
preprocessing: {}
labels: [a, b, c, d]
layers: [embedding: 6, {lstm: 6, forget_bias: 1}, multiply: [embedding1, lstm1], {scores: , tied: true, negatives: 2}]
