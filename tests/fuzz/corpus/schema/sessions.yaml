version: 1
format: sessions
items: 2
nodes: 4
vocabulary: |
  007
  red hat
