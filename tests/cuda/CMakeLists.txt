if(NOT TARGET flurry_cuda)
  add_test(NAME test_double COMMAND ${CMAKE_COMMAND} -E echo "Skipped: needs the CUDA toolkit and cuDNN")
  set_tests_properties(test_double PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

find_package(CUDAToolkit REQUIRED)
add_subdirectory(double)

foreach(name runtime libraries)
  flurry_test(test_double_${name} SOURCES test_double_${name}.c bench.c USES fl_double)
endforeach()

# The back end's own sources, with the kernels compiled as C.
include(${PROJECT_SOURCE_DIR}/nn/cuda/sources.cmake)
add_library(fl_cuda_on_host STATIC ${FLURRY_CUDA_SOURCES} ${FLURRY_CUDA_KERNELS})
set_source_files_properties(${FLURRY_CUDA_KERNELS} PROPERTIES LANGUAGE C COMPILE_OPTIONS "-xc;-O2")
target_link_libraries(fl_cuda_on_host PUBLIC fl_double fl_nn)
target_compile_definitions(fl_cuda_on_host PUBLIC FL_SLICE_VALUES=150000) # so that small cases have many slices

# A block's shared memory is on the stack, and must not begin with what the last block left there.
include(CheckCCompilerFlag)
check_c_compiler_flag(-ftrivial-auto-var-init=pattern FLURRY_CAN_FILL_STACK)
if(FLURRY_CAN_FILL_STACK)
  target_compile_options(fl_cuda_on_host PRIVATE -ftrivial-auto-var-init=pattern)
endif()

# double_plugin(NAME [source...]): builds NAME/lib/flurry/libflurry_cuda.so. The sources replace the back end's.
function(double_plugin name)
  add_library(double_${name} MODULE ${ARGN} entry.c)
  target_link_libraries(double_${name} PRIVATE fl_cuda_on_host)
  set_target_properties(double_${name} PROPERTIES OUTPUT_NAME flurry_cuda
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name}/lib/flurry)
endfunction()
double_plugin(prefix)

# A program loads only the plug-in beside it.
add_custom_target(double_self_test ALL
  COMMAND ${CMAKE_COMMAND} -E make_directory prefix/bin
  COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:fl_self_test> prefix/bin
  DEPENDS double_prefix fl_self_test)

foreach(name steps mishaps)
  flurry_test(test_cuda_${name} SOURCES test_cuda_${name}.c training.c USES fl_cuda_on_host)
endforeach()
flurry_test(test_cuda_graphs SOURCES test_cuda_graphs.c training.c USES fl_nn_self_test fl_cuda_on_host)

include(Plants.cmake)
