/* What is particular to text: its vocabulary of words. */
#ifndef FL_DATASETS_WORDS_H
#define FL_DATASETS_WORDS_H

#include "base/text.h"
#include "datasets/dataset.h"

#define FL_END_OF_LINE "<eos>"
#define FL_UNKNOWN_WORD "<unk>"

/* The words predicted in one sample. */
enum { FL_USUAL_STEPS = 20, FL_MAX_STEPS = FL_MAX_SESSION_CLICKS - 1 };

/* How often each word occurs. Ready when zeroed. */
typedef struct {
    fl_vocabulary *words;
    fl_text counts; /* int64_t */
} fl_word_tally;

/* `dataset` was loaded verbatim, and with no vocabulary expected. */
fl_status fl_word_tally_add(fl_word_tally *tally, const fl_dataset *dataset, fl_error *error);
void fl_word_tally_free(fl_word_tally *tally);

/* Each of these three makes a shape, which the caller frees whatever the result. Its vocabulary always has
 * <eos> and <unk>. A `size` other than 0 is met exactly: by leaving out the last words, or by adding unused
 * places. */
fl_status fl_words_shape_fit(const fl_vocabulary *words, int64_t size, fl_data_shape *shape, fl_error *error);

/* The commonest word comes first, and words of one count are in the order of their bytes. */
fl_status fl_words_shape_rank(const fl_word_tally *tally, int64_t size, fl_data_shape *shape,
                              fl_error *error);

/* From the first word of each line. */
fl_status fl_words_shape_read(const char *path, fl_data_shape *shape, fl_error *error);

/* An unused place has a space in its name, which no word has. */
bool fl_word_is_unused(const char *word);

/* Of a split. A line's end counts as a word. All are zero for a dataset of another kind. */
typedef struct {
    int64_t words, lines;
    int64_t unknown; /* outside the vocabulary, and so read as <unk> */
} fl_word_counts;

void fl_word_counts_add(fl_word_counts *sum, const fl_dataset *dataset);

/* Such as "70 words in 5 lines; 3 are outside the vocabulary". */
typedef struct {
    char text[160];
} fl_word_summary;
fl_word_summary fl_word_counts_summarise(const fl_word_counts *counts);

#endif
