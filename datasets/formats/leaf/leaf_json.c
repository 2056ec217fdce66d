#include "datasets/formats/leaf/leaf_json.h"

#include "datasets/images.h"
#include "datasets/text/json_stream.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The depths at which the members of each are met. */
enum { IN_DOCUMENT = 1, IN_USER_DATA, IN_USER, IN_LIST, IN_SAMPLE };

typedef enum { NEITHER, X, Y } list;

typedef struct {
    fl_json_stream stream;
    fl_leaf_samples *samples;
    int depth;
    bool in_user_data, has_user_data;
    list in_list;
    char user[FL_MAX_ID_BYTES + 2];
    size_t first_sample; /* of this user */
    size_t sample_start; /* in the pixels */
} reader;

static size_t count_of(const fl_text *numbers) {
    return numbers->size / sizeof(int32_t);
}

static void locate(const void *context) {
    const reader *self = context;
    if (self->in_user_data && self->depth >= IN_USER)
        fl_error_prefix(self->stream.error, "user '%s'", self->user);
}

static int settle(reader *self, fl_status status) {
    return fl_json_stream_settle(&self->stream, status);
}

static fl_status refuse_value(const reader *self) {
    if (self->in_list == Y)
        return FL_REJECT(self->stream.error, "y must list a class for each sample, as a whole number from 0");
    return FL_REJECT(
        self->stream.error,
        "x must list images, each as a list of numbers; Flurry reads LEAF data like FEMNIST, and "
        "not its texts, its file names or its tables");
}

static bool parse(const char *text, size_t size, double *value) {
    char copy[64];
    if (size >= sizeof copy)
        return false;
    memcpy(copy, text, size);
    copy[size] = '\0';
    return fl_parse_number(copy, value);
}

static fl_status add_pixel(reader *self, const char *text, size_t size) {
    fl_text *pixels = &self->samples->pixels;
    uint8_t pixel = UINT8_MAX;
    if (size != 3 || memcmp(text, "1.0", 3) != 0) { /* which nine in ten are */
        double value = 0;
        if (!parse(text, size, &value) || value < 0 || value > 1)
            return FL_REJECT(self->stream.error,
                             "x holds %.*s, but pixels must be from 0 to 1; scale them so",
                             (int)FL_MIN(size, 32), text);
        pixel = (uint8_t)lround(value * UINT8_MAX);
    }
    if (pixels->size - self->sample_start == (size_t)FL_MAX_SIDE * FL_MAX_SIDE)
        return FL_REJECT(self->stream.error, "an image is past the limit of %d a side", FL_MAX_SIDE);
    fl_text_add(pixels, &pixel, 1);
    return FL_OK;
}

static fl_status add_label(reader *self, const char *text, size_t size) {
    fl_leaf_samples *samples = self->samples;
    double value = 0;
    if (!parse(text, size, &value) || value < 0 || value != floor(value))
        return refuse_value(self);
    int64_t limit = samples->expected ? samples->expected->classes : FL_MAX_CLASSES;
    if (value >= (double)limit)
        return FL_REJECT(self->stream.error,
                         "y holds %g, out of range for %" PRId64
                         " classes; correct the label, or the number of classes",
                         value, limit);
    if (count_of(&samples->labels) == FL_MAX_SAMPLES)
        return FL_REJECT(self->stream.error, "there are more than the limit of %d labels", FL_MAX_SAMPLES);
    int32_t label = (int32_t)value;
    samples->shape.classes = FL_MAX(samples->shape.classes, label + 1);
    fl_text_add(&samples->labels, &label, sizeof label);
    return FL_OK;
}

static int on_number(void *context, const char *text, size_t size) {
    reader *self = context;
    if (self->in_list == X && self->depth >= IN_SAMPLE)
        return settle(self, add_pixel(self, text, size));
    if (self->in_list == Y && self->depth == IN_LIST)
        return settle(self, add_label(self, text, size));
    return settle(self, self->in_list == NEITHER ? FL_OK : refuse_value(self));
}

static int on_null(void *context) {
    reader *self = context;
    return settle(self, self->in_list == NEITHER ? FL_OK : refuse_value(self));
}

static int on_boolean(void *context, int value) {
    (void)value;
    return on_null(context);
}

static int on_string(void *context, const unsigned char *text, size_t size) {
    (void)text, (void)size;
    return on_null(context);
}

static bool is_key(const unsigned char *text, size_t size, const char *key) {
    return size == strlen(key) && memcmp(text, key, size) == 0;
}

static int on_key(void *context, const unsigned char *text, size_t size) {
    reader *self = context;
    if (self->depth == IN_DOCUMENT) {
        self->in_user_data = is_key(text, size, "user_data");
    } else if (self->in_user_data && self->depth == IN_USER_DATA) {
        fl_format(self->user, sizeof self->user, "%.*s", (int)FL_MIN(size, sizeof self->user), text);
        self->first_sample = count_of(&self->samples->sites);
    } else if (self->in_user_data && self->depth == IN_USER) {
        self->in_list = is_key(text, size, "x") ? X : is_key(text, size, "y") ? Y : NEITHER;
    }
    return settle(self, FL_OK);
}

static fl_status enter(reader *self, bool is_object) {
    if (self->depth == FL_MAX_JSON_DEPTH)
        return FL_REJECT(self->stream.error, "it is nested past the limit of %d", FL_MAX_JSON_DEPTH);
    self->depth++;
    if (self->in_user_data && self->depth <= IN_USER && !is_object)
        return FL_REJECT(self->stream.error, "user_data must map each user to an object with x and y");
    self->has_user_data |= self->in_user_data;
    if (self->in_list != NEITHER && (is_object || (self->in_list == Y && self->depth > IN_LIST)))
        return refuse_value(self);
    if (self->depth == IN_SAMPLE)
        self->sample_start = self->samples->pixels.size;
    return FL_OK;
}

static int on_object(void *context) {
    return settle(context, enter(context, true));
}

static int on_array(void *context) {
    return settle(context, enter(context, false));
}

/* An image is grey, and square unless another shape of its size is expected. */
static fl_status choose_size(fl_leaf_samples *samples, int64_t values, fl_error *error) {
    const fl_data_shape *expected = samples->expected;
    fl_data_shape *shape = &samples->shape;
    bool fits = expected && expected->height * expected->width == values;
    shape->height = fits ? expected->height : (int64_t)llround(sqrt((double)values));
    shape->width = fits ? expected->width : shape->height;
    if (values == 0 || shape->height * shape->width != values)
        return FL_REJECT(error,
                         "a sample has %" PRId64 " values, which make no square image such as FEMNIST's 784",
                         values);
    return fl_images_check_size("it", shape, expected, error);
}

static fl_status end_sample(reader *self) {
    fl_leaf_samples *samples = self->samples;
    fl_error *error = self->stream.error;
    if (samples->pixels.failed)
        return FL_NO_MEMORY(error);
    int64_t values = (int64_t)(samples->pixels.size - self->sample_start);
    if (samples->shape.height == 0)
        FL_TRY(choose_size(samples, values, error));
    if (values != samples->shape.height * samples->shape.width)
        return FL_REJECT(error, "sample %zu has %" PRId64 " values, but those before it have %" PRId64,
                         count_of(&samples->sites) - self->first_sample, values,
                         samples->shape.height * samples->shape.width);
    if (count_of(&samples->sites) == FL_MAX_SAMPLES || (int64_t)samples->pixels.size > FL_MAX_DATA_BYTES)
        return FL_REJECT(error, "the split is past the limit of %d samples or %" PRId64 " GiB",
                         FL_MAX_SAMPLES, FL_MAX_DATA_BYTES >> 30);
    int32_t writer = 0;
    FL_TRY(fl_vocabulary_add(samples->writers, self->user, &writer, error));
    fl_text_add(&samples->sites, &writer, sizeof writer);
    return FL_OK;
}

static fl_status end_user(reader *self) {
    const fl_leaf_samples *samples = self->samples;
    self->in_list = NEITHER;
    if (samples->labels.failed || samples->sites.failed)
        return FL_NO_MEMORY(self->stream.error);
    if (samples->labels.size == samples->sites.size)
        return FL_OK;
    return FL_REJECT(self->stream.error, "x has %zu samples, but y has %zu labels",
                     count_of(&samples->sites) - self->first_sample,
                     count_of(&samples->labels) - self->first_sample);
}

static int on_end(void *context) {
    reader *self = context;
    fl_status status = self->in_list == X && self->depth == IN_SAMPLE ? end_sample(self)
                       : self->in_user_data && self->depth == IN_USER ? end_user(self)
                                                                      : FL_OK;
    int result = settle(self, status);
    self->depth--;
    return result;
}

fl_status fl_leaf_file_read(const char *path, fl_leaf_samples *samples, fl_error *error) {
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_end,
                                             .yajl_start_array = on_array,
                                             .yajl_end_array = on_end};
    reader self = {.stream = {.error = error, .locate = locate}, .samples = samples};
    FL_TRY(fl_json_stream_read(path, &callbacks, &self.stream));
    return self.has_user_data
               ? FL_OK
               : FL_REJECT(error, "%s has no user_data, so it is not one of LEAF's files", path);
}
