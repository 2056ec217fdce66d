# Stand-ins for the plug-in and for NVIDIA's driver, which tests/e2e/test_devices.py installs.
foreach(name pretend outdated driver)
  add_library(${name}_cuda MODULE ${name}.c)
endforeach()
target_link_libraries(pretend_cuda PRIVATE fl_nn)
