flurry_library(fl_datasets
  SOURCES batcher.c dataset.c format.c load.c partition.c schema.c stream.c formats/idx.c formats/idx_names.c
  USES fl_base)
