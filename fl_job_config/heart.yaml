# Logistic regression on the UCI heart disease tables, with a trainer for each hospital:
#   fl_data split heart/ --partition natural --out mid_data/heart
model:
  name: linear
rounds: 30
data:
  format: csv
  path: mid_data/heart/{id}
  test: 0.25
  label: num
  positive: [1, 2, 3, 4]
  classes: [healthy, disease]
  missing: "?"
  columns:                             # the files have no header, so in their order
    age: number
    sex: number
    cp: [1, 2, 3, 4]
    trestbps: {type: number, missing: 0}
    chol: {missing: 0, flag: true}     # two hospitals wrote 0 where it was not measured
    fbs: number
    restecg: [0, 1, 2]
    thalach: number
    exang: number
    oldpeak: number
    slope: [1, 2, 3]
    ca: number
    thal: [3, 6, 7]
    num: [0, 1, 2, 3, 4]
federation:
  trainers: 4
local:
  steps: 4
  batch_size: 64
  lr: 0.1
  weight_decay: 0.001
