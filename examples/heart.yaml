# For heart.py, which reads `local` from the recipe. An epoch is one step over a hospital's whole table.
rounds: 30
model:
  name: external
  weights: heart.safetensors
federation:
  trainers: 4
local:
  epochs: 2
  lr: 0.5
