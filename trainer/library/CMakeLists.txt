add_library(flurry SHARED client.c forks.c link.c model.c turns.c)
add_library(flurry::flurry ALIAS flurry)
target_include_directories(flurry PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(flurry PRIVATE fl_trainer_shell)
# nodelete: the libraries under ours leave handlers behind, so it is never unloaded.
target_link_options(flurry PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/flurry.map LINKER:-z,nodelete)
if(NOT FLURRY_SANITIZE AND NOT FLURRY_FUZZ)
  target_link_options(flurry PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(flurry PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/flurry.map LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(programs flurry)
if(SKBUILD) # a wheel holds the one file
  return()
endif()

# These number the interface, not the release.
set_target_properties(flurry PROPERTIES SOVERSION 1 VERSION 1.0.0)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(flurry-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(flurry.pc.in flurry.pc @ONLY)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/flurry)
install(TARGETS flurry EXPORT flurry-config LIBRARY COMPONENT client INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT flurry-config NAMESPACE flurry:: DESTINATION ${package_dir} COMPONENT client)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/flurry-config-version.cmake DESTINATION ${package_dir} COMPONENT client)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/flurry.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT client)
install(FILES ${PROJECT_SOURCE_DIR}/include/flurry.h TYPE INCLUDE COMPONENT client)
