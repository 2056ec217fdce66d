flurry_library(fl_nn
  SOURCES
    graph.c model.c network.c optimizer.c schedule.c
    layers/layer.c layers/convolution.c layers/linear.c layers/max_pool.c layers/relu.c
    models/blocks.c models/lenet.c models/mnist_cnn.c models/mnist_mlp.c models/mnist_softmax.c
    cpu/backend.c cpu/float_mode.c cpu/loss.c cpu/memory.c cpu/parameter.c cpu/path.c cpu/plan.c cpu/team.c
    cpu/plain/plain.c cpu/plain/convolution.c cpu/plain/linear.c cpu/plain/max_pool.c cpu/plain/relu.c
  USES fl_core Threads::Threads)
