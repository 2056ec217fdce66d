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

/* The file's tensors in the header's order, with their types. Their kinds mean nothing. */
const fl_layout *fl_safetensors_layout(const fl_safetensors *file);

/* Each gives NULL if there is none. */
const fl_tensor *fl_safetensors_find(const fl_safetensors *file, const char *name);
const char *fl_safetensors_metadata(const fl_safetensors *file, const char *key);

/* The header's word for the type of one of its tensors, also where that is FL_DTYPE_UNKNOWN. */
const char *fl_safetensors_type(const fl_safetensors *file, const fl_tensor *stored);

/* Read one of its tensors: as it is stored; or as float32, failing unless it has a floating type. */
fl_status fl_safetensors_read_bytes(const fl_safetensors *file, const fl_tensor *stored, void *bytes,
                                    fl_error *error);
fl_status fl_safetensors_read_floats(const fl_safetensors *file, const fl_tensor *stored, float *values,
                                     fl_error *error);

/* Fills `values` (layout->size of them) with the tensors that `layout` names. Fails, naming the tensor, if
 * one is missing, has another shape or has no floating type. */
fl_status fl_safetensors_read(const fl_safetensors *file, const fl_layout *layout, float *values,
                              fl_error *error);

/* Says how one of its tensors differs from the one that is wanted, and returns FL_INVALID. */
fl_status fl_safetensors_reject_shape(const fl_safetensors *file, const fl_tensor *stored,
                                      const fl_tensor *wanted, fl_error *error);

/* Writes atomically. `values` has an entry for each tensor, in its own type, or NULL to leave it out.
 * `metadata` is an object of strings, or NULL. Equal arguments give equal bytes. */
fl_status fl_safetensors_write_tensors(const char *path, const fl_layout *layout, const void *const *values,
                                       const json_t *metadata, fl_error *error);

/* The same for float32 tensors in one flat vector. */
fl_status fl_safetensors_write(const char *path, const fl_layout *layout, const float *values,
                               const json_t *metadata, fl_error *error);

#endif
