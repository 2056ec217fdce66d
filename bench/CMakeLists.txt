foreach(name train_step gru4rec_step detection_step)
  add_executable(bench_${name} ${name}.c turns.c)
  target_link_libraries(bench_${name} PRIVATE fl_nn fl_shell)
endforeach()
