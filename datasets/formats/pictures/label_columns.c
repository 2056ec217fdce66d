#include "datasets/formats/pictures/label_columns.h"

#include "datasets/formats/csv/cells.h"
#include "datasets/formats/pictures/picture_list.h"
#include "datasets/split_files.h"

#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

static bool has_any_word(const char *cell, const char *const *words) {
    while (*words && !fl_name_has_word(cell, *words))
        words++;
    return *words != NULL;
}

static bool is_for_classes(const char *cell) {
    static const char *const words[] = {"label",     "labels",   "labelid", "class", "classid",
                                        "classname", "category", "target",  NULL};
    return has_any_word(cell, words);
}

bool fl_heading_is_for_pictures(const char *cell) {
    static const char *const words[] = {"file",    "filename", "filepath", "fname", "path", "image", "images",
                                        "imageid", "img",      "picture",  "photo", "id",   "name",  NULL};
    return has_any_word(cell, words) && !is_for_classes(cell) && !strpbrk(cell, DIGITS) &&
           fl_any_picture_ending(cell) == 0;
}

/* Of class_id and class_name, say, neither is surer; but "label" alone is surer than either. */
static int rank_as_class(const char *heading) {
    if (strcasecmp(heading, "label") == 0)
        return 3;
    return is_for_classes(heading) ? 2 : heading[0] != '\0';
}

fl_status fl_class_column_by_header(const fl_row *header, size_t pictures, size_t *column, fl_error *error) {
    int best = 0;
    size_t rivals = 0;
    char headings[300] = "";
    for (size_t i = 0; i < header->count; i++) {
        int rank = i == pictures ? 0 : rank_as_class(header->cells[i]);
        if (rank > 0)
            fl_append(headings, sizeof headings, "%s'%s'", headings[0] ? ", " : "", header->cells[i]);
        rivals += rank == best;
        if (rank > best) {
            best = rank;
            rivals = 0;
            *column = i;
        }
    }
    if (best == 0)
        return FL_REJECT(error, "there is no column of classes; add one with the heading label");
    return rivals == 0
               ? FL_OK
               : FL_REJECT(error, "the class could be in any of %s; give one column the heading label",
                           headings);
}

fl_status fl_class_column_by_row(const fl_row *row, size_t taken, size_t *column, fl_error *error) {
    *column = row->count - 1;
    double number = 0;
    if (row->count > taken + 2 && fl_parse_number(row->cells[*column], &number) &&
        fl_parse_number(row->cells[*column - 1], &number))
        return FL_REJECT(error, "the line ends in several numbers, and any could be the class; add a header "
                                "that names the columns file and label");
    return FL_OK;
}

void fl_class_from_words(const fl_row *row, size_t taken, fl_path *class_name) {
    double number = 0;
    class_name->text[0] = '\0';
    size_t first =
        fl_parse_number(row->cells[row->count - 1], &number) ? FL_MAX(row->count - 1, taken) : taken;
    for (size_t i = first; i < row->count; i++)
        fl_append(class_name->text, sizeof class_name->text, "%s%s", i > first ? " " : "", row->cells[i]);
}

fl_status fl_class_cell_check(char *cell, fl_error *error) {
    bool spreadsheet_error = cell[0] == '#' && (fl_ends_with(cell, "!") || fl_ends_with(cell, "?"));
    if (spreadsheet_error || fl_cell_is_missing(cell))
        return FL_REJECT(error, "the class is missing%s%s%s; fill it in, or remove the line",
                         cell[0] ? " (" : "", cell, cell[0] ? ")" : "");
    char *point = cell + strspn(cell, DIGITS);
    if (point > cell && *point == '.' && point[1 + strspn(point + 1, "0")] == '\0')
        *point = '\0';
    return FL_OK;
}
