# The plug-in's sources, which the tests also build for the host.
set(FLURRY_CUDA_SOURCES
  backend.c classic.c engine.c lane.c memory.c plan.c planes.c plugin.c post.c replay.c unfolded.c
  updates.c winograd.c
  operations/activation.c operations/anchor_scores.c operations/arrangement.c operations/convolution.c
  operations/dropout.c operations/elementwise.c operations/embedding.c operations/gru.c operations/input.c
  operations/linear.c operations/lrn.c operations/max_pool.c operations/norm.c operations/objective.c
  operations/pool.c operations/pooled.c operations/recurrent.c operations/reduction.c operations/region_scores.c
  operations/roi_align.c operations/rows.c operations/sampled.c operations/scores.c operations/small_gru.c
  operations/stem.c operations/tail.c)
set(FLURRY_CUDA_KERNELS cells.cu finish.cu losses.cu lrn.cu moves.cu normalisation.cu patches.cu pointwise.cu pooling.cu
  pools.cu recurrence.cu reduction.cu roi_align.cu stem.cu weights.cu winograd.cu)
list(TRANSFORM FLURRY_CUDA_SOURCES PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
list(TRANSFORM FLURRY_CUDA_KERNELS PREPEND ${CMAKE_CURRENT_LIST_DIR}/kernels/)
