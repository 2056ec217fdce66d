#include "tests/support/check.h"

#include "base/text.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

fl_error test_error;

void check_status(fl_status status, fl_status expected, const char *words, const char *file, int line) {
    if (status == expected && (status == FL_OK || strstr(test_error.message, words)))
        return;
    print_error("expected status %d \"%s\", got %d \"%s\"\n", expected, words, status,
                status == FL_OK ? "" : test_error.message);
    _fail(file, line);
}

static char scratch[PATH_MAX];

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *walk) {
    (void)about, (void)type, (void)walk;
    return remove(path);
}

static void remove_scratch(void) {
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name) {
    static char paths[8][PATH_MAX];
    static size_t next;
    if (!scratch[0]) {
        const char *parent = getenv("TMPDIR");
        fl_format(scratch, sizeof scratch, "%s/flurry-test-XXXXXX", parent ? parent : "/tmp");
        assert_non_null(mkdtemp(scratch));
        atexit(remove_scratch);
    }
    char *path = paths[next++ % FL_COUNT(paths)];
    fl_format(path, PATH_MAX, "%s/%s", scratch, name);
    return path;
}
