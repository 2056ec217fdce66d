version: 1
format: csv
table:
  label: y
  positive: [b]
  missing: [-9]
  columns:
  - {name: x, type: number, log: true, values: [1, 2]}
  - {name: h, type: hashed, hash: 5}
  - {name: y, type: category, values: [a, b]}
