/* Some of a dataset's samples. */
#ifndef FL_TRAINER_LEARNER_SAMPLES_H
#define FL_TRAINER_LEARNER_SAMPLES_H

#include "datasets/dataset.h"

typedef struct {
    const fl_dataset *dataset;
    const uint32_t *indices; /* NULL: the whole dataset */
    size_t count;
} fl_samples;

static inline fl_samples fl_samples_all(const fl_dataset *dataset) {
    return (fl_samples){dataset, NULL, fl_dataset_size(dataset)};
}

/* Writes the dataset's indices of `count` of them, from the `first` on. */
static inline void fl_samples_list(fl_samples samples, size_t first, size_t count, uint32_t *list) {
    for (size_t i = 0; i < count; i++)
        list[i] = samples.indices ? samples.indices[first + i] : (uint32_t)(first + i);
}

#endif
