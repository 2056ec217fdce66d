/* What the text of one cell may mean. */
#ifndef FL_DATASETS_FORMATS_CSV_CELLS_H
#define FL_DATASETS_FORMATS_CSV_CELLS_H

#include "base/text.h"

/* The cell as UTF-8 on one line: itself, or a copy in `room`. Text that is not UTF-8 is taken for
 * Windows-1252, which includes Latin-1. */
const char *fl_cell_tidy(const char *cell, fl_text *room);

/* Whether it is empty, ?, NA, NaN, null or the like. */
bool fl_cell_is_missing(const char *cell);

/* Whether it is -, ., none or the like, which stand for nothing among numbers but may be a category. */
bool fl_cell_is_no_number(const char *cell);

/* Whether it is Total, Sum or the like. */
bool fl_cell_heads_totals(const char *cell);

/* 1 for true or yes, 0 for false or no, and otherwise -1. */
int32_t fl_cell_truth(const char *cell);

#endif
