#include "datasets/formats/scenes/mend.h"

#include <math.h>

/* Some annotation tools show a photograph upright, and some show it as it is stored. The values are votes. */
typedef enum { STORED = -1, UNKNOWN = 0, UPRIGHT = 1 } frame;

static bool centres_fit(const fl_object *objects, int32_t count, size_t height, size_t width) {
    for (const fl_object *object = objects; object < objects + count; object++)
        if (object->box.left + object->box.right > 2 * (float)width ||
            object->box.top + object->box.bottom > 2 * (float)height)
            return false;
    return true;
}

static bool states(const fl_scene_entry *entry, size_t height, size_t width) {
    return entry->height == (int32_t)height && entry->width == (int32_t)width;
}

/* Only a picture whose sides the turn exchanges can tell. Boxes that make sense in one frame alone outweigh
 * the stated size, which a tool may have read from the file's header whatever it showed. */
static frame evidence_of(const fl_scene_entry *entry, const fl_image_header *header,
                         const fl_object *objects) {
    if (!header->turn.transpose || header->height == header->width)
        return UNKNOWN;
    bool fit_stored = centres_fit(objects, entry->object_count, header->height, header->width);
    bool fit_upright = centres_fit(objects, entry->object_count, header->width, header->height);
    if (fit_stored != fit_upright)
        return fit_stored ? STORED : UPRIGHT;
    return states(entry, header->height, header->width)   ? STORED
           : states(entry, header->width, header->height) ? UPRIGHT
                                                          : UNKNOWN;
}

static fl_box turn_box(fl_box box, const fl_image_header *header) {
    float width = (float)header->width;
    float height = (float)header->height;
    if (header->turn.mirror_across)
        box = (fl_box){width - box.right, box.top, width - box.left, box.bottom};
    if (header->turn.mirror_down)
        box = (fl_box){box.left, height - box.bottom, box.right, height - box.top};
    return header->turn.transpose ? (fl_box){box.top, box.left, box.bottom, box.right} : box;
}

static void mend_boxes(fl_scene_entry *entry, const fl_image_header *header, frame drawn_in,
                       fl_object *objects) {
    const float rounding = 0.02F; /* of numbers with two decimals, which is not worth a mention */
    float width = (float)entry->width;
    float height = (float)entry->height;
    int32_t kept = 0;
    for (int32_t i = 0; i < entry->object_count; i++) {
        fl_box given = objects[i].box;
        fl_box box = {fminf(given.left, given.right), fminf(given.top, given.bottom),
                      fmaxf(given.left, given.right), fmaxf(given.top, given.bottom)};
        box = drawn_in == STORED ? turn_box(box, header) : box;
        fl_box inside = {box.left > 0 ? box.left : 0, box.top > 0 ? box.top : 0, fminf(box.right, width),
                         fminf(box.bottom, height)};
        if (inside.right <= inside.left || inside.bottom <= inside.top)
            continue;
        entry->swapped += given.left > given.right || given.top > given.bottom;
        entry->clipped +=
            fminf(box.left, box.top) < -rounding || fmaxf(box.right - width, box.bottom - height) > rounding;
        objects[kept] = objects[i];
        objects[kept++].box = inside;
    }
    entry->skipped = entry->object_count - kept;
    entry->object_count = kept;
}

/* One tool made a split's annotations, so a picture that cannot tell its frame follows those that can. */
void fl_scenes_mend(fl_scene_entry *entries, const fl_image_header *headers, size_t count,
                    fl_object *objects) {
    int64_t votes = 0;
    for (size_t i = 0; i < count; i++)
        votes += evidence_of(&entries[i], &headers[i], objects + entries[i].first_object);
    for (size_t i = 0; i < count; i++) {
        fl_scene_entry *entry = &entries[i];
        const fl_image_header *header = &headers[i];
        frame drawn_in = evidence_of(entry, header, objects + entry->first_object);
        if (drawn_in == UNKNOWN)
            drawn_in = votes < 0 ? STORED : UPRIGHT;
        size_t height = header->turn.transpose ? header->width : header->height;
        size_t width = header->turn.transpose ? header->height : header->width;
        entry->wrong_size = (entry->height != 0 || entry->width != 0) && !states(entry, height, width) &&
                            !states(entry, header->height, header->width);
        entry->turned = header->turn.transpose || header->turn.mirror_across || header->turn.mirror_down;
        entry->height = (int32_t)height;
        entry->width = (int32_t)width;
        mend_boxes(entry, header, drawn_in, objects + entry->first_object);
    }
}
