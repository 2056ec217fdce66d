pkg_check_modules(DRAWING REQUIRED IMPORTED_TARGET cairo fontconfig)

flurry_program(fl_model
  SOURCES classify.c compile.c detect.c drawing.c eval.c eval_detector.c info.c main.c next_words.c picture.c predict.c recommend.c
          ranking.c saved_model.c tabulate.c
  USES fl_card fl_dlmdl fl_image PkgConfig::DRAWING)
