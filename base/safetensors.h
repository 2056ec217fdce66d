/* The safetensors file format: an 8-byte length, a JSON header, then the tensors' bytes. */
#ifndef FL_BASE_SAFETENSORS_H
#define FL_BASE_SAFETENSORS_H

#include "base/json.h"

/* The same as that of the format's own library. A model card with millions of items needs it. */
enum { FL_SAFETENSORS_MAX_HEADER = 100000000 };

typedef struct fl_safetensors fl_safetensors;

/* Reads and checks the header. Values are read later, on request. */
fl_status fl_safetensors_open(const char *path, fl_safetensors **file, fl_error *error);
void fl_safetensors_close(fl_safetensors *file);

/* The file's tensors in the header's order, whatever their types. */
const fl_layout *fl_safetensors_layout(const fl_safetensors *file);

/* NULL if the key is absent. */
const char *fl_safetensors_metadata(const fl_safetensors *file, const char *key);

/* Fills `values` (layout->size of them) with the tensors that `layout` names. Fails, naming the tensor, if
 * one is missing, has another shape or is not F32. */
fl_status fl_safetensors_read(const fl_safetensors *file, const fl_layout *layout, float *values,
                              fl_error *error);

/* Writes atomically. `metadata` is an object of strings, or NULL. Equal arguments give equal bytes. */
fl_status fl_safetensors_write(const char *path, const fl_layout *layout, const float *values,
                               const json_t *metadata, fl_error *error);

#endif
