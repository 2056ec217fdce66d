flurry_program(fl_model SOURCES eval.c info.c main.c picture.c predict.c saved_model.c USES fl_card fl_image)
