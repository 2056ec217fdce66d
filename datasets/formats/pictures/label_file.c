/* A list of pictures and their classes, as IDLE, Caffe and many competitions have them. */
#include "datasets/formats/pictures/picture_list.h"
#include "datasets/formats/scenes/finder.h"
#include "datasets/split_files.h"
#include "datasets/text/rows.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    fl_finder finder;
    fl_path beside;   /* the label file's folder */
    fl_path pictures; /* where the first picture was found */
    char separator;
    int64_t first_line; /* that names a picture */
    size_t ending;      /* that the last picture's name needed */
    fl_picture_list *list;
} label_file;

static bool find_picture(label_file *self, const char *name, fl_path *found) {
    static const char *const endings[] = {".jpg", ".png", ".jpeg"};
    if (fl_any_picture_ending(name) > 0)
        return fl_finder_find(&self->finder, self->pictures.text, name, found);
    for (size_t i = 0; *name && i < FL_COUNT(endings); i++) {
        fl_path whole;
        size_t ending = (self->ending + i) % FL_COUNT(endings);
        if (fl_format(whole.text, sizeof whole.text, "%s%s", name, endings[ending]) &&
            fl_finder_find(&self->finder, self->pictures.text, whole.text, found)) {
            self->ending = ending;
            return true;
        }
    }
    return false;
}

/* Where spaces divide the cells, a name with spaces in it is several. Gives how many, or 0. */
static size_t find_row_picture(label_file *self, const fl_row *row, fl_path *found) {
    enum { MOST_WORDS = 16 };
    size_t most = self->separator == ' ' ? FL_MIN(FL_MAX(row->count, 2) - 1, MOST_WORDS) : 1;
    fl_path name = {""};
    for (size_t cells = 1; cells <= most; cells++) {
        fl_append(name.text, sizeof name.text, "%s%s", cells > 1 ? " " : "", row->cells[cells - 1]);
        if (find_picture(self, name.text, found))
            return cells;
    }
    return 0;
}

/* The folder that a file such as train.csv or train_labels.txt is named for. */
static bool find_split_folder(label_file *self, const char *path) {
    fl_split_role role = fl_split_role_of(fl_path_name(path));
    fl_listing listing = role == FL_ROLE_UNNAMED ? (fl_listing){0} : fl_listing_read(self->beside.text);
    bool found = false;
    fl_error ignored;
    for (size_t i = 0; !found && i < listing.count; i++)
        found =
            fl_split_role_of(listing.entries[i]->d_name) == role &&
            fl_path_join(&self->pictures, self->beside.text, listing.entries[i]->d_name, &ignored) == FL_OK &&
            fl_is_folder(self->pictures.text);
    fl_listing_free(&listing);
    return found;
}

/* Whether a row that names no picture is that of a missing one, and not a title or a header. */
static bool is_entry(const fl_row *row, const fl_row *next) {
    static const char *const headings[] = {"id",   "file",    "filename", "image",  "img",   "name",
                                           "path", "picture", "label",    "labels", "class", "category"};
    const char *ends[] = {row->cells[0], row->cells[row->count - 1]};
    if (row->count == 1)
        return false;
    if (strpbrk(ends[0], "0123456789") || fl_any_picture_ending(ends[0]) > 0 ||
        (fl_cell_is_integer(ends[1]) && row->count == next->count))
        return true;
    for (size_t i = 0; i < FL_COUNT(headings); i++)
        if (fl_name_has_word(ends[0], headings[i]) || fl_name_has_word(ends[1], headings[i]))
            return false;
    return row->count == next->count;
}

static bool find_first_row(label_file *self, const fl_glimpse *glimpse) {
    fl_path found;
    for (size_t i = 0; i < FL_MIN(glimpse->count, FL_TITLE_ROWS); i++) {
        if (glimpse->rows[i].count > 1 && find_row_picture(self, &glimpse->rows[i], &found) > 0) {
            while (i > 0 && is_entry(&glimpse->rows[i - 1], &glimpse->rows[i]))
                i--;
            self->first_line = glimpse->rows[i].line;
            return true;
        }
    }
    return false;
}

static bool find_pictures(label_file *self, const char *path, const fl_glimpse *glimpse) {
    static const char *const folders[] = {".", "images", "jpg", "train"};
    if (find_split_folder(self, path) && find_first_row(self, glimpse))
        return true;
    for (size_t i = 0; i < FL_COUNT(folders); i++)
        if (fl_finder_find(&self->finder, self->beside.text, folders[i], &self->pictures) &&
            find_first_row(self, glimpse))
            return true;
    return false;
}

/* The separator is the first that leaves the name of a picture in the first cell. */
static fl_status find_layout(label_file *self, const char *path, fl_error *error) {
    static const char separators[] = {'\t', ';', ',', '|', ' '};
    FL_TRY(fl_require_file(path, error));
    fl_path_parent(&self->beside, path);
    fl_glimpse *glimpse = calloc(1, sizeof *glimpse);
    fl_status status = glimpse ? FL_OK : FL_NO_MEMORY(error);
    bool found = false;
    for (size_t i = 0; status == FL_OK && !found && i < sizeof separators; i++) {
        self->separator = separators[i];
        status = fl_glimpse_read(glimpse, path, separators[i], error);
        found = status == FL_OK && find_pictures(self, path, glimpse);
        fl_glimpse_free(glimpse);
    }
    free(glimpse);
    if (status != FL_OK || found)
        return status;
    return FL_REJECT(
        error,
        "%s names no picture that lies beside it or in images/; each line needs a picture's name "
        "and, last, its class",
        path);
}

bool fl_is_label_file(const char *path) {
    if (!fl_has_ending(path, ".txt") && !fl_has_ending(path, ".csv") && !fl_has_ending(path, ".tsv"))
        return false;
    label_file self = {0};
    fl_error ignored;
    bool found = find_layout(&self, path, &ignored) == FL_OK;
    fl_finder_free(&self.finder);
    return found;
}

static fl_status add_row(void *context, const fl_row *row, fl_error *error) {
    label_file *self = context;
    if (row->line < self->first_line)
        return FL_OK;
    fl_path found;
    size_t cells = find_row_picture(self, row, &found);
    if (cells == 0)
        return FL_REJECT(error, "%s has no picture '%s'; add it, or remove the line", self->pictures.text,
                         row->cells[0]);
    if (cells == row->count)
        return FL_REJECT(error, "'%s' has no class; put it last on the line", row->cells[0]);
    return fl_picture_list_add(self->list, found.text, row->cells[row->count - 1], error);
}

fl_status fl_label_file_read(const char *path, fl_picture_list *list, fl_error *error) {
    label_file self = {.list = list};
    fl_status status = find_layout(&self, path, error);
    if (status == FL_OK)
        status = fl_rows_each(path, self.separator, add_row, &self, error);
    fl_finder_free(&self.finder);
    return status;
}
