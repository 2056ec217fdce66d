add_subdirectory(dlmdl)
add_subdirectory(fl_jobgen)
add_subdirectory(fl_model)
add_subdirectory(fl_sim)
