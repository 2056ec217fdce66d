/* Which cells of a label file's row hold the picture's name and its class. */
#ifndef FL_DATASETS_FORMATS_PICTURES_LABEL_COLUMNS_H
#define FL_DATASETS_FORMATS_PICTURES_LABEL_COLUMNS_H

#include "base/file.h"
#include "datasets/text/rows.h"

/* Whether the cell is a heading such as filename, image_id or path. */
bool fl_heading_is_for_pictures(const char *cell);

/* The class's column: the one that is headed label, class or the like, or else the only one beside the
 * pictures' that has a heading. */
fl_status fl_class_column_by_header(const fl_row *header, size_t pictures, size_t *column, fl_error *error);

/* With no header the class is last, unless the row looks like boxes or like a column for each class. The
 * picture's name takes its first `taken` cells. */
fl_status fl_class_column_by_row(const fl_row *row, size_t taken, size_t *column, fl_error *error);

/* The class in a row whose cells are words, the first `taken` of them the picture's name: the last word if it
 * is a number, as IDLE has it, and otherwise all of them. */
void fl_class_from_words(const fl_row *row, size_t taken, fl_path *class_name);

/* Refuses a mark for a missing value, and turns 3.0 into 3. */
fl_status fl_class_cell_check(char *cell, fl_error *error);

#endif
