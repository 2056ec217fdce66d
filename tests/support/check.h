/* cmocka, and the few checks and fixtures that every C test uses. */
#ifndef FL_TESTS_SUPPORT_CHECK_H
#define FL_TESTS_SUPPORT_CHECK_H

#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Pass `&test_error` to the call under test. */
extern fl_error test_error;

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define assert_ok(call) check_status((call), FL_OK, "", __FILE__, __LINE__)
#define assert_rejected(call, words) check_status((call), FL_INVALID, words, __FILE__, __LINE__)
#define assert_failed(call, words) check_status((call), FL_FAILED, words, __FILE__, __LINE__)

/* Fails the test unless the status is as expected and, for a failure, the message holds `words`. */
void check_status(fl_status status, fl_status expected, const char *words, const char *file, int line);

/* The path of `name` in a folder that is removed at exit. It is valid for the next seven calls. */
const char *scratch_path(const char *name);

#endif
