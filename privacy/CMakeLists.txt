find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

flurry_library(fl_privacy
  SOURCES masks.c
  USES fl_job OpenSSL::Crypto)
