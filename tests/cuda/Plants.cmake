# Copies of the back end with a bug planted, each of which test_gpu_self_test.py must catch.

# plant(NAME FILE SOUND PLANTED): adds to the plug-in NAME a copy of nn/cuda/FILE, with one text put for the other.
function(plant name file sound planted)
  set(original ${PROJECT_SOURCE_DIR}/nn/cuda/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  file(READ ${original} source)
  string(REPLACE "${sound}" "${planted}" changed "${source}")
  if(changed STREQUAL source)
    message(WARNING "nn/cuda/${file} has changed, so the test of ${name} will fail: plant it in another way")
  endif()
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/${name}/${file}.c)
  file(CONFIGURE OUTPUT ${copy} CONTENT "@changed@" @ONLY)
  if(NOT TARGET double_${name})
    double_plugin(${name})
  endif()
  target_sources(double_${name} PRIVATE ${copy})
endfunction()

# Only where the weights are square, so that every size and range is still right.
plant(transposed_product operations/linear.c
  "gradient, weights," "gradient, weights.rows == weights.columns ? fl_cuda_transposed(weights) : weights,")

# The device keeps a GRU's gates as z, r, n, and gives them back in the right order.
plant(wrong_gate_order planes.c
  "planes->size += tensor->size;"
  "planes->size += tensor->size;
   if (kind == FL_LAYER_GRU) {
       planes->placements[i].area = 0;
       planes->placements[i].channels = (int32_t)(tensor->size / 3);
   }")
plant(wrong_gate_order kernels/weights.cu
  "if (placement->area > 1)"
  "if (placement->area == 0 && index < 2 * placement->channels)
       index = (index + placement->channels) % (2 * placement->channels);
   if (placement->area > 1)")

# The host fills a pinned tray without waiting for its last copy.
plant(missing_wait post.c "cudaEventSynchronize(post->emptied[post->turn])" "cudaSuccess")

# No step can be recorded, which changes no result.
plant(lost_recording replay.c "cudaGraphInstantiateWithFlags(&runnable, graph, 0)" "cudaErrorLaunchOutOfResources")

# The side stream starts on a weight's gradient without waiting for the output's.
plant(missing_stream_wait operations/linear.c "fl_cuda_follow(engine->side, engine->main);" "")
