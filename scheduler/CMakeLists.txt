pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)

flurry_library(fl_scheduler_machine
  SOURCES closing.c cohort.c contacts.c credits.c database.c durability.c job_dir.c journal.c journal_figures.c
          ledger.c orders.c pooling.c record.c reports.c round.c scheduler.c seats.c secrecy.c spending.c
          census.c journal_scales.c view.c waiting.c
          best_file.c krum.c standing.c stopping.c
          masking.c seal.c traffic.c unmasking.c
          paces/balance.c paces/fedbuff.c paces/over_selection.c paces/pace.c
  USES fl_job fl_privacy fl_protocol fl_scoring PkgConfig::SQLITE)
add_subdirectory(watch)
flurry_program(fl_scheduler SOURCES main.c USES fl_watch)
