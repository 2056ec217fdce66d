flurry_library(fl_card SOURCES card.c layers.c rates.c survey.c table_scores.c task.c USES fl_base fl_datasets fl_nn fl_scoring)
flurry_library(fl_learner
  SOURCES devices.c exam.c feeder.c native.c private_steps.c shards.c
          strategies/fedprox.c strategies/scaffold.c strategies/table.c
  USES fl_card fl_client)
