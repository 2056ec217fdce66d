/* A table's encoding, as datasets/samples/rows.c does it. Each type of column has one input, in which the
 * columns keep the table's order. Numbers are float64 until they are scaled, so that a column of large values
 * with a small spread loses no digits. */
#include "translation.h"

#include "base/text.h"

#include <math.h>

typedef struct {
    const fl_table_column **items;
    int64_t count;
} column_list;

/* The features are made in blocks, which are then put in order. */
typedef struct {
    const char *blocks[3]; /* scaled numbers, their flags, categories */
    size_t block_count;
    int64_t width;    /* of the blocks so far */
    int64_t *sources; /* each feature's place in them */
} feature_blocks;

static column_list list_columns(fl_onnx *onnx, const fl_table *table, fl_column_type type) {
    column_list list = {(const fl_table_column **)fl_onnx_room(onnx, (int64_t)table->count, sizeof(void *)),
                        0};
    for (const fl_table_column *column = table->columns; list.items && column < table->columns + table->count;
         column++)
        if (column->type == type && column != table->label)
            list.items[list.count++] = column;
    return list;
}

static const char *declare(fl_onnx *onnx, const char *name, fl_onnx_type type, column_list columns) {
    return fl_onnx_input(onnx, name, type, FL_LIST(fl_onnx_axis, FL_BATCH_AXIS, {columns.count, NULL}));
}

/* Counts the markers of a missing value that are numbers, and writes them unless `markers` is NULL. */
static int64_t find_markers(const fl_table *table, const fl_table_column *column, double *markers) {
    const fl_vocabulary *lists[] = {table->missing, column->missing};
    int64_t count = 0;
    for (size_t list = 0; list < FL_COUNT(lists); list++) {
        for (size_t i = 0; lists[list] && i < fl_vocabulary_size(lists[list]); i++) {
            double marker = 0;
            if (!fl_parse_number(fl_vocabulary_id(lists[list], i), &marker))
                continue;
            if (markers)
                markers[count] = marker;
            count++;
        }
    }
    return count;
}

static const char *find_missing(fl_onnx *onnx, const fl_table *table, column_list columns,
                                const char *numbers) {
    const char *missing = FL_NODE(onnx, "IsNaN", numbers);
    int64_t most = 0;
    for (int64_t i = 0; i < columns.count; i++) {
        const int64_t count = find_markers(table, columns.items[i], NULL);
        most = FL_MAX(most, count);
    }
    double *markers = most > 0 ? fl_onnx_room(onnx, columns.count * most, sizeof *markers) : NULL;
    if (!markers)
        return missing;
    for (int64_t i = 0; i < columns.count; i++)
        for (int64_t k = find_markers(table, columns.items[i], markers + i * most); k < most; k++)
            markers[i * most + k] = NAN;
    const char *value = fl_onnx_reshape(onnx, numbers, FL_LIST(int64_t, 0, 0, 1));
    value =
        FL_NODE(onnx, "Equal", value,
                fl_onnx_tensor(onnx, NULL, FL_ONNX_DOUBLE, FL_LIST(int64_t, columns.count, most), markers));
    value = FL_NODE(onnx, "ReduceMax", fl_onnx_cast(onnx, value, FL_ONNX_FLOAT));
    fl_onnx_set_integers(onnx, "axes", FL_LIST(int64_t, 2));
    fl_onnx_set_integer(onnx, "keepdims", 0);
    value = FL_NODE(onnx, "Greater", value, fl_onnx_number(onnx, 0));
    return FL_NODE(onnx, "Or", missing, value);
}

static const char *take_logarithms(fl_onnx *onnx, column_list columns, const char *numbers) {
    int64_t *wanted = fl_onnx_room(onnx, columns.count, sizeof *wanted), any = 0;
    for (int64_t i = 0; wanted && i < columns.count; i++)
        any |= wanted[i] = columns.items[i]->log;
    if (!any)
        return numbers;
    const char *value = FL_NODE(onnx, "Abs", numbers);
    value = FL_NODE(onnx, "Log", FL_NODE(onnx, "Add", value, fl_onnx_double(onnx, 1)));
    value = FL_NODE(onnx, "Mul", value, FL_NODE(onnx, "Sign", numbers));
    const char *flags = fl_onnx_integers(onnx, (size_t)columns.count, wanted);
    return FL_NODE(onnx, "Where", fl_onnx_cast(onnx, flags, FL_ONNX_BOOL), value, numbers);
}

static void add_numbers(fl_onnx *onnx, const fl_table *table, feature_blocks *features) {
    const column_list columns = list_columns(onnx, table, FL_COLUMN_NUMBER);
    double *means = fl_onnx_room(onnx, 2 * columns.count, sizeof *means);
    if (!means || columns.count == 0)
        return;
    double *deviations = means + columns.count;
    bool flags = false;
    for (int64_t i = 0; i < columns.count; i++) {
        const fl_table_column *column = columns.items[i];
        means[i] = column->scale.mean;
        deviations[i] = column->scale.deviation;
        features->sources[column->input] = features->width + i;
        if (column->flag)
            features->sources[column->input + 1] = features->width + columns.count + i;
        flags |= column->flag;
    }
    const char *numbers = declare(onnx, "numbers", FL_ONNX_DOUBLE, columns);
    const char *missing = find_missing(onnx, table, columns, numbers);
    const char *value = take_logarithms(onnx, columns, numbers);
    value = FL_NODE(onnx, "Sub", value,
                    fl_onnx_tensor(onnx, "input/mean", FL_ONNX_DOUBLE, 1, &columns.count, means));
    value = FL_NODE(onnx, "Div", value,
                    fl_onnx_tensor(onnx, "input/std", FL_ONNX_DOUBLE, 1, &columns.count, deviations));
    value = fl_onnx_cast(onnx, value, FL_ONNX_FLOAT);
    const char *least = fl_onnx_number(onnx, -FL_MAX_COLUMN_VALUE);
    value = FL_NODE(onnx, "Clip", value, least, fl_onnx_number(onnx, FL_MAX_COLUMN_VALUE));
    features->blocks[features->block_count++] =
        FL_NODE(onnx, "Where", missing, fl_onnx_number(onnx, 0), value);
    if (flags)
        features->blocks[features->block_count++] = fl_onnx_cast(onnx, missing, FL_ONNX_FLOAT);
    features->width += (flags ? 2 : 1) * columns.count;
}

/* A feature is 1 where its column holds its code. */
static void add_categories(fl_onnx *onnx, const fl_table *table, feature_blocks *features) {
    const column_list columns = list_columns(onnx, table, FL_COLUMN_CATEGORY);
    int64_t *owners = fl_onnx_room(onnx, 2 * table->features, sizeof *owners), count = 0;
    if (!owners || columns.count == 0)
        return;
    int64_t *codes = owners + table->features;
    for (int64_t i = 0; i < columns.count; i++) {
        for (int64_t code = 0; code < (int64_t)fl_vocabulary_size(columns.items[i]->values); code++) {
            features->sources[columns.items[i]->input + code] = features->width++;
            owners[count] = i;
            codes[count++] = code;
        }
    }
    const char *value = declare(onnx, "categories", FL_ONNX_INT64, columns);
    value = fl_onnx_along(onnx, "Gather", 1,
                          FL_LIST(const char *, value, fl_onnx_integers(onnx, (size_t)count, owners)));
    value = FL_NODE(onnx, "Equal", value, fl_onnx_integers(onnx, (size_t)count, codes));
    features->blocks[features->block_count++] = fl_onnx_cast(onnx, value, FL_ONNX_FLOAT);
}

static const char *encode_features(fl_onnx *onnx, const fl_table *table) {
    feature_blocks features = {.sources = fl_onnx_room(onnx, table->features, sizeof(int64_t))};
    if (!features.sources)
        return "";
    add_numbers(onnx, table, &features);
    add_categories(onnx, table, &features);
    const char *all = fl_onnx_along(onnx, "Concat", 1, features.block_count, features.blocks);
    return fl_onnx_along(
        onnx, "Gather", 1,
        FL_LIST(const char *, all, fl_onnx_integers(onnx, (size_t)table->features, features.sources)));
}

/* The input is a bucket within its column; the embedding wants a place among all the buckets. */
static const char *encode_ids(fl_onnx *onnx, const fl_table *table) {
    const column_list columns = list_columns(onnx, table, FL_COLUMN_HASHED);
    const size_t count = (size_t)columns.count;
    int64_t *offsets = fl_onnx_room(onnx, 2 * columns.count, sizeof *offsets);
    if (!offsets)
        return "";
    int64_t *order = offsets + count;
    for (int64_t i = 0; i < columns.count; i++) {
        offsets[i] = columns.items[i]->offset;
        order[columns.items[i]->input] = i;
    }
    const char *buckets = declare(onnx, "buckets", FL_ONNX_INT64, columns);
    const char *missing = FL_NODE(onnx, "Less", buckets, fl_onnx_integer(onnx, 0));
    const char *ids = FL_NODE(onnx, "Add", buckets, fl_onnx_integers(onnx, count, offsets));
    ids = FL_NODE(onnx, "Where", missing, buckets, ids);
    return fl_onnx_along(onnx, "Gather", 1, FL_LIST(const char *, ids, fl_onnx_integers(onnx, count, order)));
}

void fl_translate_table(fl_translation *self, const fl_table *table) {
    if (table->features > 0)
        self->values[0] = encode_features(self->onnx, table);
    if (table->id_columns > 0)
        self->ids = encode_ids(self->onnx, table);
}
