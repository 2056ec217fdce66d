add_custom_target(fuzzers)
flurry_library(fl_fuzz_support SOURCES fuzz.c USES fl_test_support)

# flurry_fuzzer(NAME USES target...): fuzz_NAME.c, run from corpus/NAME/ as a CTest test labelled `fuzz`.
# Without FLURRY_FUZZ the file is only compiled, which keeps it in step with the code and in the linter's view.
function(flurry_fuzzer name)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  if(FLURRY_FUZZ)
    add_executable(fuzz_${name} fuzz_${name}.c)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    # Seeds given as files, not as a folder, are only read, so every run starts alike.
    file(GLOB seeds CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name}/*)
    list(JOIN seeds "," seeds)
    add_test(NAME fuzz_${name}
      COMMAND fuzz_${name} -seed=1 -runs=200000 -max_total_time=10 -timeout=30 -seed_inputs=${seeds})
    set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz)
  else()
    add_library(fuzz_${name} OBJECT fuzz_${name}.c)
  endif()
  add_dependencies(fuzzers fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE ${ARG_USES} fl_fuzz_support)
endfunction()

flurry_fuzzer(card USES fl_card)
flurry_fuzzer(csv USES fl_datasets)
flurry_fuzzer(dlmdl USES fl_dlmdl)
flurry_fuzzer(idx USES fl_datasets)
flurry_fuzzer(image USES fl_image)
flurry_fuzzer(labelled USES fl_datasets)
flurry_fuzzer(safetensors USES fl_base)
flurry_fuzzer(schema USES fl_datasets)
flurry_fuzzer(sessions USES fl_datasets)
flurry_fuzzer(yaml USES fl_base)

flurry_library(fl_fuzz_scenes SOURCES scenes.c USES fl_datasets fl_fuzz_support)
flurry_fuzzer(coco USES fl_fuzz_scenes)
flurry_fuzzer(voc USES fl_fuzz_scenes)

flurry_fuzzer(masking USES fl_cluster)
flurry_fuzzer(recipe USES fl_job)
flurry_fuzzer(records USES fl_job)
flurry_fuzzer(role USES fl_job)
flurry_fuzzer(wire USES fl_cluster)
flurry_fuzzer(words USES fl_server_machine)
