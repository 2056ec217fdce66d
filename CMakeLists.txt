cmake_minimum_required(VERSION 3.18)
project(Flurry VERSION 0.1.0 LANGUAGES C)

option(FLURRY_WERROR "Treat warnings as errors" OFF)
option(FLURRY_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
option(FLURRY_NN_ONLY "Build only nn/, its self-test and its benchmarks, which need no library but CUDA's" OFF)
set(FLURRY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

include(cmake/Settings.cmake)
include(cmake/Targets.cmake)

if(FLURRY_NN_ONLY)
  set(FLURRY_ONEDNN OFF CACHE BOOL "")
  foreach(folder base nn bench)
    add_subdirectory(${folder})
  endforeach()
  return()
endif()

find_package(PkgConfig REQUIRED)
foreach(folder base proto job net nn datasets scoring scheduler server trainer tools bench)
  add_subdirectory(${folder})
endforeach()

pkg_check_modules(CMOCKA QUIET IMPORTED_TARGET cmocka)
if(CMOCKA_FOUND)
  enable_testing()
  add_subdirectory(tests)
else()
  message(STATUS "cmocka was not found, so the tests are not built")
endif()

install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
