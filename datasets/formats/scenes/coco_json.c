#include "datasets/formats/scenes/coco_json.h"

#include "datasets/formats/scenes/finder.h"
#include "datasets/text/json_stream.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_ENTRIES = 200000000, BOX_NUMBERS = 4 };

/* The depths at which the members of each are met. */
enum { IN_DOCUMENT = 1, IN_LIST, IN_ENTRY, IN_FIELD };

typedef enum { IMAGES, CATEGORIES, ANNOTATIONS, LISTS } list;
typedef enum {
    ID,
    FILE_NAME,
    NAME,
    IMAGE_ID,
    CATEGORY_ID,
    BBOX,
    HEIGHT,
    WIDTH,
    SUPERCATEGORY,
    ISCROWD,
    FIELDS
} field;

static const char *const list_names[LISTS] = {"images", "categories", "annotations"};

static const struct {
    const char *name;
    unsigned lists; /* that it is read in */
    bool required;
} fields[FIELDS] = {
    [ID] = {"id", 1 << IMAGES | 1 << CATEGORIES, true},
    [FILE_NAME] = {"file_name", 1 << IMAGES, true},
    [NAME] = {"name", 1 << CATEGORIES, true},
    [IMAGE_ID] = {"image_id", 1 << ANNOTATIONS, true},
    [CATEGORY_ID] = {"category_id", 1 << ANNOTATIONS, true},
    [BBOX] = {"bbox", 1 << ANNOTATIONS, true},
    [HEIGHT] = {"height", 1 << IMAGES, false},
    [WIDTH] = {"width", 1 << IMAGES, false},
    [SUPERCATEGORY] = {"supercategory", 1 << CATEGORIES, false},
    [ISCROWD] = {"iscrowd", 1 << ANNOTATIONS, false},
};

typedef struct {
    fl_json_stream stream;
    fl_coco_file *file;
    int depth;
    list in_list; /* LISTS and FIELDS stand for any other */
    field in_field;
    bool seen[LISTS];
    size_t counts[LISTS];
    struct {
        bool has[FIELDS];
        int32_t keys[FIELDS];
        size_t name;
        double height, width, box[BOX_NUMBERS];
        size_t box_numbers;
        bool flag; /* top level, or crowd */
    } entry;
} reader;

static void locate(const void *context) {
    const reader *self = context;
    if (self->depth >= IN_LIST && self->in_list != LISTS)
        fl_error_prefix(self->stream.error, "%s[%zu]", list_names[self->in_list],
                        self->counts[self->in_list]);
}

static int settle(reader *self, fl_status status) {
    return fl_json_stream_settle(&self->stream, status);
}

/* 7, 7.0 and "7" are one id. */
static fl_status read_id(reader *self, fl_vocabulary *ids, const char *text) {
    char plain[32];
    double number = 0;
    if (strchr(text, '.') && fl_parse_number(text, &number) && number == floor(number) &&
        fabs(number) < 0x1p53) {
        fl_format(plain, sizeof plain, "%" PRId64, (int64_t)number);
        text = plain;
    }
    return fl_vocabulary_add(ids, text, &self->entry.keys[self->in_field], self->stream.error);
}

static fl_status refuse_box(reader *self) {
    return FL_REJECT(self->stream.error, "bbox must be four numbers of pixels: [left, top, width, height]");
}

static fl_status read_field(reader *self, char *text) {
    fl_coco_file *file = self->file;
    double number = 0;
    self->entry.has[self->in_field] = true;
    switch (self->in_field) {
    case ID:
        return read_id(self, self->in_list == IMAGES ? file->image_ids : file->category_ids, text);
    case IMAGE_ID:
        return read_id(self, file->image_ids, text);
    case CATEGORY_ID:
        return read_id(self, file->category_ids, text);
    case BBOX:
        if (self->depth != IN_FIELD || self->entry.box_numbers == BOX_NUMBERS ||
            !fl_parse_number(text, &self->entry.box[self->entry.box_numbers++]))
            return refuse_box(self);
        return FL_OK;
    case HEIGHT:
    case WIDTH:
        *(self->in_field == HEIGHT ? &self->entry.height : &self->entry.width) =
            fl_parse_number(text, &number) ? number : 0;
        return FL_OK;
    case SUPERCATEGORY:
        self->entry.flag = strcmp(text, "none") == 0;
        return FL_OK;
    case ISCROWD:
        if (!fl_parse_number(text, &number))
            return FL_REJECT(self->stream.error, "iscrowd is '%.40s'; it must be 0 or 1", text);
        self->entry.flag = number != 0;
        return FL_OK;
    default:
        if (self->in_field == NAME)
            fl_class_name_tidy(text);
        self->entry.name = file->names.size;
        fl_text_add(&file->names, text, strlen(text) + 1);
        return file->names.failed ? FL_NO_MEMORY(self->stream.error) : FL_OK;
    }
}

static fl_status refuse_document(reader *self) {
    return FL_REJECT(
        self->stream.error,
        "it is not COCO annotations, which are an object with the lists images, annotations and categories");
}

static int on_number(void *context, const char *text, size_t size) {
    reader *self = context;
    self->stream.stirred = true;
    if (self->depth == 0)
        return settle(self, refuse_document(self));
    if (self->in_list != LISTS && self->depth == IN_LIST)
        return settle(self, FL_REJECT(self->stream.error, "it must be an object"));
    if (self->in_field == FIELDS || (self->depth != IN_ENTRY && self->in_field != BBOX))
        return true;
    fl_path value;
    if (size >= sizeof value.text || memchr(text, '\0', size))
        return settle(self, FL_REJECT(self->stream.error, "%s is too long, or holds a zero byte",
                                      fields[self->in_field].name));
    memcpy(value.text, text, size);
    value.text[size] = '\0';
    return settle(self, read_field(self, value.text));
}

static int on_string(void *context, const unsigned char *text, size_t size) {
    return on_number(context, (const char *)text, size);
}

static int on_boolean(void *context, int value) {
    return on_number(context, value ? "1" : "0", 1);
}

static int on_null(void *context) {
    return settle(context, FL_OK);
}

static bool is_named(const unsigned char *key, size_t size, const char *name) {
    return strlen(name) == size && memcmp(key, name, size) == 0;
}

static int on_key(void *context, const unsigned char *key, size_t size) {
    reader *self = context;
    if (self->depth == IN_DOCUMENT) {
        self->in_list = IMAGES;
        while (self->in_list < LISTS && !is_named(key, size, list_names[self->in_list]))
            self->in_list++;
    } else if (self->depth == IN_ENTRY) {
        self->in_field = ID;
        while (self->in_field < FIELDS && !((fields[self->in_field].lists >> self->in_list & 1) &&
                                            is_named(key, size, fields[self->in_field].name)))
            self->in_field++;
    }
    return settle(self, FL_OK);
}

static fl_status enter(reader *self, bool is_object) {
    if (self->depth == FL_MAX_JSON_DEPTH)
        return FL_REJECT(self->stream.error, "it is nested past the limit of %d", FL_MAX_JSON_DEPTH);
    if (self->depth == 0 && !is_object)
        return refuse_document(self);
    if (self->depth == IN_DOCUMENT && self->in_list != LISTS) {
        if (is_object || self->seen[self->in_list])
            return FL_REJECT(self->stream.error, "%s must be one list", list_names[self->in_list]);
        self->seen[self->in_list] = true;
    }
    if (self->depth == IN_LIST && self->in_list != LISTS && !is_object)
        return FL_REJECT(self->stream.error, "it must be an object");
    if (self->depth == IN_LIST)
        memset(&self->entry, 0, sizeof self->entry);
    self->depth++;
    return FL_OK;
}

static int on_object(void *context) {
    return settle(context, enter(context, true));
}

static int on_array(void *context) {
    return settle(context, enter(context, false));
}

static fl_status keep_entry(reader *self) {
    for (field each = ID; each < FIELDS; each++)
        if (fields[each].required && (fields[each].lists >> self->in_list & 1) && !self->entry.has[each])
            return each == BBOX ? refuse_box(self)
                                : FL_REJECT(self->stream.error, "it has no %s; add one", fields[each].name);
    if (self->counts[self->in_list] == MAX_ENTRIES)
        return FL_REJECT(self->stream.error, "the list is past the limit of %d entries", MAX_ENTRIES);
    fl_coco_file *file = self->file;
    const int32_t *keys = self->entry.keys;
    const double *box = self->entry.box;
    if (self->in_list == IMAGES) {
        fl_coco_image image = {keys[ID], self->entry.name, self->entry.height, self->entry.width};
        fl_text_add(&file->images, &image, sizeof image);
    } else if (self->in_list == CATEGORIES) {
        fl_coco_category category = {keys[ID], self->entry.name, self->entry.flag};
        fl_text_add(&file->categories, &category, sizeof category);
    } else if (self->entry.box_numbers == BOX_NUMBERS) {
        fl_coco_annotation annotation = {keys[IMAGE_ID],
                                         {fl_stated_box(box[0], box[1], box[0] + box[2], box[1] + box[3]),
                                          keys[CATEGORY_ID],
                                          self->entry.flag ? FL_OBJECT_CROWD : FL_OBJECT_PLAIN}};
        fl_text_add(&file->annotations, &annotation, sizeof annotation);
    } else {
        return refuse_box(self);
    }
    self->counts[self->in_list]++;
    return file->images.failed || file->categories.failed || file->annotations.failed
               ? FL_NO_MEMORY(self->stream.error)
               : FL_OK;
}

static int on_end(void *context) {
    reader *self = context;
    bool ends_entry = self->depth-- == IN_ENTRY && self->in_list != LISTS;
    if (ends_entry)
        self->in_field = FIELDS;
    return settle(self, ends_entry ? keep_entry(self) : FL_OK);
}

fl_status fl_coco_file_read(const char *path, fl_coco_file *file, fl_error *error) {
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_end,
                                             .yajl_start_array = on_array,
                                             .yajl_end_array = on_end};
    *file = (fl_coco_file){0};
    FL_TRY(fl_require_file(path, error));
    FL_TRY(fl_vocabulary_new(&file->image_ids, error));
    FL_TRY(fl_vocabulary_new(&file->category_ids, error));
    reader self = {
        .stream = {.error = error, .locate = locate}, .file = file, .in_list = LISTS, .in_field = FIELDS};
    FL_TRY(fl_json_stream_read(path, &callbacks, &self.stream));
    for (list each = IMAGES; each < LISTS; each++)
        if (!self.seen[each])
            return FL_REJECT(error, "%s has no list of %s; name a file of COCO's object instances", path,
                             list_names[each]);
    return FL_OK;
}

void fl_coco_file_free(fl_coco_file *file) {
    fl_vocabulary_release(file->image_ids);
    fl_vocabulary_release(file->category_ids);
    fl_text_free(&file->images);
    fl_text_free(&file->categories);
    fl_text_free(&file->annotations);
    fl_text_free(&file->names);
}
