#include "nn/detection/suppression.h"

#include "nn/detection/geometry.h"

enum { BLOCK = 64 };

fl_survivors fl_survivors_in(float *room, int64_t capacity) {
    return (fl_survivors){
        room, room + capacity, room + 2 * capacity, room + 3 * capacity, room + 4 * capacity, 0};
}

/* Written without branches, so that it is vectorised. */
static bool any_overlaps(const fl_survivors *kept, int64_t start, int64_t end, fl_box box, float threshold) {
    const float area = fl_box_area(box);
    int overlaps = 0;
    for (int64_t i = start; i < end; i++) {
        const float shared = fl_overlap(kept->left[i], kept->right[i], box.left, box.right) *
                             fl_overlap(kept->top[i], kept->bottom[i], box.top, box.bottom);
        overlaps |= fl_iou(shared, kept->area[i] + area) > threshold;
    }
    return overlaps;
}

bool fl_survivors_admit(fl_survivors *survivors, fl_box box, float threshold) {
    const int64_t count = survivors->count;
    for (int64_t start = 0; start < count; start += BLOCK)
        if (any_overlaps(survivors, start, FL_MIN(start + BLOCK, count), box, threshold))
            return false;
    survivors->left[count] = box.left;
    survivors->top[count] = box.top;
    survivors->right[count] = box.right;
    survivors->bottom[count] = box.bottom;
    survivors->area[count] = fl_box_area(box);
    survivors->count++;
    return true;
}
