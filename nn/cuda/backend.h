#ifndef FL_NN_CUDA_BACKEND_H
#define FL_NN_CUDA_BACKEND_H

#include "nn/backend.h"

extern const fl_backend fl_cuda_backend;

#endif
