flurry_c_string(script ${CMAKE_CURRENT_SOURCE_DIR}/keras_script.py)
file(CONFIGURE OUTPUT keras_script.c @ONLY CONTENT "const char fl_keras_script[] = @script@;\n")

flurry_library(fl_dlmdl
  SOURCES arrange.c beneath.c dlmdl.c fields.c flow.c inputs.c layers.c links.c net.c recurrent.c training.c types.c
          caffe.c caffe_layers.c entry.c keras.c ${CMAKE_CURRENT_BINARY_DIR}/keras_script.c
  USES fl_datasets fl_job)
