pkg_check_modules(PNG REQUIRED IMPORTED_TARGET GLOBAL libpng)
pkg_check_modules(JPEG REQUIRED IMPORTED_TARGET GLOBAL libjpeg)

flurry_library(fl_image SOURCES exif.c fit.c image.c jpeg.c png.c resize.c
  USES fl_base PkgConfig::PNG PkgConfig::JPEG)
