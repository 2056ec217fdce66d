/* One case in every mode.
 *
 * Rounding can put the input of a ReLU or a pool on the other side of its kink, or swap two ranks. That is
 * rare and is no fault, but moves a gradient far more than a tight limit allows. So a near miss is drawn
 * again, with other weights and samples; a fault misses in every draw. */
#include "nn/self_test/subject.h"

#include <time.h>

enum { MOST_DRAWS = 4 };
#define NEAR_MISS 0.3

const char *const fl_test_mode_names[FL_MODE_COUNT] = {"deterministic", "repeat", "free", "tf32"};

const char *fl_self_test_standard(const fl_device *device) {
    return device->ordinal == FL_CPU_ORDINAL ? "reference" : "portable";
}

typedef struct {
    fl_subject subject;
    fl_venue tested, standard;
    fl_record expected, actual;
} trial;

static fl_status make_record(const trial *self, const fl_venue *venue, fl_record *record, fl_error *error) {
    fl_record_free(record);
    FL_TRY(self->subject.graph->sample_kind == FL_SAMPLE_SCENE
               ? fl_run_detector(&self->subject, venue, record, error)
               : fl_run_network(&self->subject, venue, &self->standard, record, error));
    return record->failed ? FL_NO_MEMORY(error) : FL_OK;
}

/* A repeat follows the deterministic run, whose record is still in `actual`. */
static fl_status compare(trial *self, fl_test_mode mode, fl_comparison *found, fl_error *error) {
    const fl_test_case *test = self->subject.test;
    fl_venue venue = self->tested;
    venue.deterministic = mode == FL_MODE_DETERMINISTIC || mode == FL_MODE_REPEAT;
    venue.tf32 = mode == FL_MODE_TF32;
    fl_record again = {0};
    const fl_status status =
        make_record(self, &venue, mode == FL_MODE_REPEAT ? &again : &self->actual, error);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", fl_test_mode_names[mode]);
    else if (mode == FL_MODE_REPEAT)
        *found = fl_record_compare(&again, &self->actual, 0, false);
    else
        *found = fl_record_compare(&self->actual, &self->expected,
                                   venue.tf32 ? test->tf32_limit : test->limit, venue.tf32);
    fl_record_free(&again);
    return status;
}

/* Runs the pending modes, and leaves those pending that deserve another draw. */
static fl_status try_draw(trial *self, const fl_test_case *test, int draw, bool pending[FL_MODE_COUNT],
                          fl_test_result *result, fl_error *error) {
    FL_TRY(fl_subject_draw(&self->subject, test, (uint64_t)draw, error));
    if (make_record(self, &self->standard, &self->expected, error) != FL_OK) {
        fl_error_prefix(error, "the %s kernels", self->standard.cpu_path);
        return FL_FAILED;
    }
    for (fl_test_mode mode = 0; mode < FL_MODE_COUNT; mode++) {
        fl_comparison *found = &result->modes[mode];
        if (!pending[mode])
            continue;
        FL_TRY(compare(self, mode, found, error));
        found->draws = draw;
        pending[mode] = !found->passed && mode != FL_MODE_REPEAT && self->subject.has_kinks &&
                        found->difference < NEAR_MISS;
    }
    return FL_OK;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void fl_case_check(const fl_test_case *test, const fl_device *device, int threads, fl_test_result *result) {
    const double start = now();
    const bool on_gpu = device->ordinal != FL_CPU_ORDINAL;
    bool pending[FL_MODE_COUNT] = {true, true, on_gpu && !test->is_large, on_gpu}, wanted = true;
    *result = (fl_test_result){0};
    fl_format(result->name, sizeof result->name, "%s", test->name);
    trial self = {.tested = {.device = *device, .threads = threads},
                  .standard = {.cpu_path = fl_self_test_standard(device), .threads = threads}};
    fl_error error;
    fl_status status = fl_device_choose("cpu", 0, &self.standard.device, &error);
    for (int draw = 1; status == FL_OK && wanted && draw <= MOST_DRAWS; draw++) {
        status = try_draw(&self, test, draw, pending, result, &error);
        fl_subject_free(&self.subject);
        wanted = pending[FL_MODE_DETERMINISTIC] || pending[FL_MODE_FREE] || pending[FL_MODE_TF32];
    }
    fl_record_free(&self.expected);
    fl_record_free(&self.actual);
    if (status != FL_OK)
        result->error = error;
    result->passed = status == FL_OK;
    for (int mode = 0; mode < FL_MODE_COUNT; mode++)
        result->passed &= !result->modes[mode].ran || result->modes[mode].passed;
    result->seconds = now() - start;
}
