flurry_library(fl_card SOURCES card.c rates.c task.c USES fl_base fl_datasets fl_nn)
flurry_library(fl_learner SOURCES native.c shards.c USES fl_card fl_client)
