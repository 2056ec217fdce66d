#include "base/file.h"
#include "datasets/catalogue.h"
#include "datasets/class_names.h"
#include "datasets/fl_data/commands.h"
#include "datasets/format.h"
#include "datasets/words.h"

#include <string.h>

fl_status fl_apply_click_options(fl_data_source *source, const char *layout, const char *columns,
                                 const char *vocabulary, fl_data_shape *catalogue, fl_error *error) {
    FL_TRY(fl_columns_parse(&source->columns, layout, columns, error));
    bool named = source->format && strcmp(source->format, "auto") != 0;
    if (!named && (source->columns.lines || vocabulary) &&
        fl_data_format_guess(NULL, source->path) == &fl_csv_format)
        source->format = fl_sessions_format.name;
    if (!vocabulary)
        return FL_OK;
    source->expected = catalogue;
    int64_t count = 0;
    bool counted = !fl_exists(vocabulary) && fl_parse_integer(vocabulary, &count);
    if (fl_data_format_guess(source->format, source->path) == &fl_text_format) {
        *catalogue = (fl_data_shape){.kind = FL_SAMPLE_TEXT, .classes = count};
        return counted ? FL_OK : fl_words_shape_read(vocabulary, catalogue, error);
    }
    if (counted)
        return fl_catalogue_count(count, catalogue, error);
    return fl_catalogue_read(vocabulary, &source->columns, catalogue, error);
}

fl_status fl_apply_class_list(fl_data_source *source, const char *list, fl_data_shape *classes,
                              fl_error *error) {
    if (!list)
        return FL_OK;
    if (source->expected)
        return FL_REJECT(error, "--vocabulary is for click logs, and --classes for pictures; give only one");
    source->expected = classes;
    FL_TRY(fl_class_list_read(list, classes, error));
    if (fl_data_format_guess(source->format, source->path) == &fl_images_format)
        classes->kind = FL_SAMPLE_IMAGE;
    return FL_OK;
}
