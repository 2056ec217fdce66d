/* Draws the plug-in's entry point, and so the whole back end, out of its static library. */
#include "nn/plugin.h"

__attribute__((used)) static const fl_plugin *const entry = &fl_cuda_plugin;
