pkg_check_modules(DRAWING REQUIRED IMPORTED_TARGET cairo fontconfig)

flurry_library(fl_onnx
  SOURCES onnx/layers.c onnx/model.c onnx/recurrent.c onnx/table.c onnx/windows.c onnx/writer.c
  USES fl_card fl_proto_onnx)

flurry_program(fl_model
  SOURCES classify.c compile.c detect.c drawing.c eval.c eval_detector.c export.c info.c layer_list.c main.c next_words.c
          picture.c planned_model.c predict.c ranking.c recommend.c saved_model.c tabulate.c
  USES fl_card fl_dlmdl fl_generate fl_image fl_onnx PkgConfig::DRAWING)
