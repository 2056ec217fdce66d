pkg_check_modules(PNG REQUIRED IMPORTED_TARGET GLOBAL libpng)
pkg_check_modules(JPEG REQUIRED IMPORTED_TARGET GLOBAL libjpeg)

# Apart from fl_datasets, so that a trainer that reads no pictures does not load the codecs.
flurry_library(fl_image SOURCES exif.c image.c jpeg.c png.c USES fl_base PkgConfig::PNG PkgConfig::JPEG)
