rounds: 30
model:
  name: external
  weights: line.safetensors
federation:
  trainers: 3
