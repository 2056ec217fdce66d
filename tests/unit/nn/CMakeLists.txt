foreach(name models network kernels sessions draws memory)
  flurry_test(test_nn_${name} SOURCES test_${name}.c trial.c USES fl_nn)
endforeach()
target_link_options(test_nn_memory PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)
