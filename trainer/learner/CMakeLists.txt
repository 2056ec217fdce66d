flurry_library(fl_card SOURCES card.c USES fl_base fl_datasets fl_nn)
