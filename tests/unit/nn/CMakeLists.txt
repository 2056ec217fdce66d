foreach(name models network kernels)
  flurry_test(test_nn_${name} SOURCES test_${name}.c trial.c USES fl_nn)
endforeach()
