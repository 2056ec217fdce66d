version: 1
format: csv
table:
  label: y
  positive: [b]
  missing: [-9]
  columns:
  - {name: y, type: category, values: [a, b]}
