flurry_program(fl_model
  SOURCES classify.c eval.c info.c main.c picture.c predict.c recommend.c saved_model.c
  USES fl_card fl_image)
