# Builds libflurry for the wheel. A source distribution carries the C sources in core/.
cmake_minimum_required(VERSION 3.18)
project(FlurryWheel LANGUAGES C)

set(core ${PROJECT_SOURCE_DIR}/core)
if(NOT EXISTS ${core})
  get_filename_component(core ${PROJECT_SOURCE_DIR} DIRECTORY)
endif()
if(NOT EXISTS ${core}/include/flurry.h)
  message(FATAL_ERROR "python/ is built from within Flurry's source tree; run `pip install ./python` there, with pip 21.3 or later")
endif()

set(FLURRY_CLIENT_ONLY ON CACHE BOOL "" FORCE)
add_subdirectory(${core} core)
install(TARGETS flurry LIBRARY DESTINATION flurry COMPONENT wheel)
install(FILES ${core}/LICENSE DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT wheel)
