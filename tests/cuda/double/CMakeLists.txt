# Every function of NVIDIA's libraries gets a stand-in that aborts with its name, which the double's own definition
# overrides. Only cuDNN's functions that need no handle are left to the real library.
set(stand_ins "void fl_double_refuse_unmodelled(const char *call);\n")
foreach(library ${CUDA_cudart_LIBRARY} ${CUBLAS_LIBRARY} ${CUDNN_LIBRARY})
  execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${library} OUTPUT_VARIABLE symbols)
  string(REGEX MATCHALL " T cu[A-Za-z0-9_]+" names "${symbols}")
  if(NOT names)
    message(FATAL_ERROR "Cannot list the functions of ${library}")
  endif()
  list(FILTER names EXCLUDE REGEX " cudnn.*(Descriptor|OutputDim|MathType|GroupCount|ErrorString|Version)")
  list(REMOVE_DUPLICATES names)
  list(TRANSFORM names REPLACE " T (.+)" "STAND_IN(\\1)\n")
  string(APPEND stand_ins ${names})
endforeach()
file(CONFIGURE OUTPUT unmodelled.c @ONLY CONTENT [[
#define STAND_IN(name) __attribute__((weak)) void name(void); void name(void) { fl_double_refuse_unmodelled(#name); }
@stand_ins@]])
add_library(fl_double_unmodelled STATIC ${CMAKE_CURRENT_BINARY_DIR}/unmodelled.c)
target_compile_options(fl_double_unmodelled PRIVATE -O0 -fno-sanitize=all)

flurry_library(fl_double
  SOURCES
    device.c memory.c copies.c streams.c graphs.c launch.c product.c cublas.c
    dnn.c algorithms.c convolution.c pooling.c batch_norm.c rnn.c gru.c
  USES fl_double_unmodelled ${CUDNN_LIBRARY} Threads::Threads m)
target_include_directories(fl_double PUBLIC $<TARGET_PROPERTY:fl_nn,INCLUDE_DIRECTORIES>)
target_include_directories(fl_double SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUBLAS_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
target_compile_options(fl_double PRIVATE -O2)
set_source_files_properties(product.c convolution.c PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")
