flurry_library(fl_datasets
  SOURCES batcher.c dataset.c format.c load.c partition.c schema.c split.c stream.c
          formats/idx.c formats/idx_names.c
  USES fl_base)
flurry_program(fl_data SOURCES fl_data/main.c fl_data/inspect_command.c fl_data/split_command.c USES fl_datasets)
add_subdirectory(image)
