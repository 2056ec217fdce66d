/* How bytes pass between the host and the device. All that a step sends is packed into one pinned tray, and
 * copied to the same offsets of one inbox. There is a ring of trays, so the host fills the next while the
 * device works, and waits only when it is the whole ring ahead. */
#ifndef FL_NN_CUDA_POST_H
#define FL_NN_CUDA_POST_H

#include "nn/cuda/memory.h"

enum { FL_TRAYS = 3 };

typedef struct {
    fl_cuda_lane *lane;
    char *inbox, *trays[FL_TRAYS];
    cudaEvent_t emptied[FL_TRAYS];
    size_t capacity, filled, sent;
    int turn;
} fl_cuda_post;

/* Makes room for one more parcel in a step. It comes before fl_cuda_post_plan. */
void fl_cuda_post_expect(fl_cuda_post *post, size_t bytes);

/* Lists the inbox, with room to move planes of this size briskly. Opening follows the memory's commit. */
void fl_cuda_post_plan(fl_cuda_post *post, fl_cuda_memory *memory, size_t plane_bytes);
void fl_cuda_post_open(fl_cuda_post *post, fl_cuda_memory *memory, fl_cuda_lane *lane);
void fl_cuda_post_close(fl_cuda_post *post);

/* Takes the next tray. Work given to the lane from here on cannot read earlier parcels. */
void fl_cuda_post_begin(fl_cuda_post *post);

/* The same parcels in the same order get the same addresses on the device. */
typedef struct {
    void *host, *device;
} fl_cuda_parcel;

fl_cuda_parcel fl_cuda_post_add(fl_cuda_post *post, size_t bytes);
void *fl_cuda_post_copy(fl_cuda_post *post, const void *from, size_t bytes); /* gives the device's address */

/* Sends the parcels added since the last call. */
void fl_cuda_post_send(fl_cuda_post *post);

/* Whole transfers of any size, which take trays of their own. Fetching waits, and leaves the inbox alone. */
void fl_cuda_post_deliver(fl_cuda_post *post, void *device, const void *host, size_t bytes);
void fl_cuda_post_fetch(fl_cuda_post *post, void *host, const void *device, size_t bytes);

#endif
