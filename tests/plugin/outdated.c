/* A plug-in of an earlier release, of which only the version may be read. */
__attribute__((visibility("default"))) const int fl_cuda_plugin = 1;
