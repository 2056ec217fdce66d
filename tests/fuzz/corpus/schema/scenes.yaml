version: 1
format: voc
nodes: 2
classes: [cat, "yes", 7]
