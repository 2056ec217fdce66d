flurry_library(fl_scoring SOURCES histogram.c matching.c precision.c ranking.c roc.c USES fl_base)
