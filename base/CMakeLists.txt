pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET GLOBAL yaml-0.1)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)

# fl_core needs only the C library, so that nn/ builds without the other dependencies.
flurry_library(fl_core SOURCES bytes.c dtype.c error.c layout.c peer.c random.c slices.c text.c USES m)
flurry_library(fl_base
  SOURCES cli.c file.c json.c log.c safetensors.c yaml_read.c yaml_write.c
  USES fl_core PkgConfig::JANSSON PkgConfig::YAML PkgConfig::ZLIB Threads::Threads)
target_compile_definitions(fl_base PUBLIC FL_VERSION="${PROJECT_VERSION}")
