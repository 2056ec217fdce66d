# embed(NAME file...): appends to `rows` a C string of the files in page/, one after another.
function(embed name)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/page/)
  flurry_c_string(text ${ARGN})
  set(rows "${rows}const char ${name}[] = ${text};\n" PARENT_SCOPE)
endfunction()

set(rows "")
embed(fl_page_html page.html)
embed(fl_page_style page.css)
embed(fl_page_script text.js chart.js curves.js trainers.js summary.js page.js)
file(CONFIGURE OUTPUT page_files.c @ONLY CONTENT "#include \"scheduler/watch/page.h\"\n@rows@")

flurry_library(fl_watch
  SOURCES chronicle.c events.c exposition.c page.c page_data.c scene.c watch.c
          ${CMAKE_CURRENT_BINARY_DIR}/page_files.c
  USES fl_http fl_proto_events fl_scheduler_machine)
