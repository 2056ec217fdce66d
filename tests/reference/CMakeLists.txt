add_executable(nn_driver nn_driver.c)
target_link_libraries(nn_driver PRIVATE fl_nn fl_base)
add_executable(scoring_driver scoring_driver.c)
target_link_libraries(scoring_driver PRIVATE fl_scoring)

add_executable(detector_driver detector_driver.c)
target_link_libraries(detector_driver PRIVATE fl_nn fl_base)
target_link_options(detector_driver PRIVATE LINKER:--wrap=fl_planner_choose_regions)
add_executable(scene_driver scene_driver.c)
target_link_libraries(scene_driver PRIVATE fl_datasets)

add_executable(accountant_driver accountant_driver.c)
target_link_libraries(accountant_driver PRIVATE fl_privacy)
