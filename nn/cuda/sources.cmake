# The plug-in's sources, which the tests also build for the host.
set(FLURRY_CUDA_SOURCES
  backend.c classic.c engine.c lane.c memory.c plan.c planes.c plugin.c post.c replay.c unfolded.c
  updates.c winograd.c
  operations/anchor_scores.c operations/classes.c operations/convolution.c operations/dropout.c
  operations/embedding.c operations/gru.c operations/input.c operations/linear.c operations/max_pool.c
  operations/norm.c operations/pooled.c operations/region_scores.c operations/roi_align.c operations/scores.c
  operations/rows.c operations/sampled.c operations/small_gru.c operations/stem.c operations/tail.c)
set(FLURRY_CUDA_KERNELS finish.cu losses.cu moves.cu normalisation.cu patches.cu pooling.cu recurrence.cu roi_align.cu
  stem.cu weights.cu winograd.cu)
list(TRANSFORM FLURRY_CUDA_SOURCES PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
list(TRANSFORM FLURRY_CUDA_KERNELS PREPEND ${CMAKE_CURRENT_LIST_DIR}/kernels/)
