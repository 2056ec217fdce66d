find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

flurry_library(fl_privacy
  SOURCES accountant.c budget.c noise.c plan.c updates.c
          masks.c opening.c party.c primitives.c session.c shamir.c
  USES fl_job OpenSSL::Crypto)
