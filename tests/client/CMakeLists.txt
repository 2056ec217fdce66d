# tests/e2e/test_client_library.py runs the first within a job. The example is here to be compiled and linted.
add_executable(client_guest guest.c)
target_link_libraries(client_guest PRIVATE flurry Threads::Threads)
add_dependencies(programs client_guest)
add_executable(example_line ${PROJECT_SOURCE_DIR}/examples/c/line.c)
target_link_libraries(example_line PRIVATE flurry)
