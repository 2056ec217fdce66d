/* fl_model for models that predict a text's next word. */
#include "ranking.h"

#include "base/log.h"
#include "datasets/words.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static void print_input(const fl_saved_model *model) {
    printf("%-14s text, %" PRId64 " words at a time\n%-14s %" PRId64 "\n", "Input", model->shape.steps,
           "Vocabulary", model->shape.classes);
}

static void print_scores(const fl_totals *totals) {
    double loss = totals->loss / (double)totals->samples;
    printf("perplexity %.2f (%" PRId64 " words), loss %.4f\n", exp(loss), totals->samples, loss);
}

typedef struct {
    const fl_vocabulary *vocabulary;
    fl_text numbers; /* int32_t */
    json_t *unknown;
} prompt;

static void add_word(prompt *self, const char *word) {
    int32_t number = fl_vocabulary_find(self->vocabulary, word);
    if (number < 0) {
        fl_log("warning: '%s' is not in the model's vocabulary, so it counts as " FL_UNKNOWN_WORD, word);
        self->numbers.failed |= json_array_append_new(self->unknown, fl_json_text(word)) != 0;
        number = fl_vocabulary_find(self->vocabulary, FL_UNKNOWN_WORD);
    }
    fl_text_add(&self->numbers, &number, sizeof number);
}

static void add_text(prompt *self, const char *text) {
    while (*(text += strspn(text, " \t\r"))) {
        char word[FL_MAX_ID_BYTES + 8] = FL_END_OF_LINE;
        size_t length = strcspn(text, " \t\r\n");
        if (length > 0)
            fl_format(word, sizeof word, "%.*s", (int)FL_MIN(length, sizeof word), text);
        add_word(self, word);
        text += FL_MAX(length, 1);
    }
}

/* The words start a line, and in the training text the end of another came before that. */
static fl_status predict(fl_saved_model *model, const fl_model_settings *settings, fl_words inputs,
                         fl_error *error) {
    prompt self = {.vocabulary = model->shape.vocabulary, .unknown = json_array()};
    add_word(&self, FL_END_OF_LINE);
    for (size_t i = 0; i < inputs.count; i++)
        add_text(&self, inputs.items[i]);
    fl_next_query query = {(const int32_t *)(const void *)self.numbers.data,
                           self.numbers.size / sizeof(int32_t),
                           (size_t)model->shape.steps,
                           self.unknown,
                           "words",
                           "word"};
    fl_status status =
        self.numbers.failed ? FL_NO_MEMORY(error) : fl_print_next(model, settings, &query, error);
    fl_text_free(&self.numbers);
    json_decref(self.unknown);
    return status;
}

const fl_presenter fl_language_model = {.print_input = print_input,
                                        .batch = FL_EVAL_BATCH,
                                        .evaluate = fl_eval_by_totals,
                                        .print_scores = print_scores,
                                        .predict = predict};
