# cmake -B build -DCMAKE_PREFIX_PATH=WHERE_FLURRY_IS_INSTALLED && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(Line LANGUAGES C)
find_package(flurry 0.1 REQUIRED)
add_executable(line line.c)
target_link_libraries(line PRIVATE flurry::flurry)
