add_subdirectory(fl_model)
