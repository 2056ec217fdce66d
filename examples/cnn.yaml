# For cnn.py, which reads `local` from the recipe.
rounds: 3
model:
  name: external
  weights: cnn.safetensors
federation:
  trainers: 4
local:
  batch_size: 32
  lr: 0.02
  momentum: 0.9
