pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/proto/wire.pb-c.c ${generated}/proto/wire.pb-c.h
  COMMAND ${PROTOC_C} --proto_path=${PROJECT_SOURCE_DIR} --c_out=${generated} ${CMAKE_CURRENT_SOURCE_DIR}/wire.proto
  DEPENDS wire.proto)
add_library(fl_proto STATIC ${generated}/proto/wire.pb-c.c)
target_include_directories(fl_proto SYSTEM PUBLIC ${generated})
target_link_libraries(fl_proto PUBLIC PkgConfig::PROTOBUF_C)
