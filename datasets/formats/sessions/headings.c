#include "datasets/formats/sessions/headings.h"

#include <ctype.h>
#include <string.h>

enum { TIERS = 3, MAX_NAME = 128 };

/* Words between spaces, the surest first. A user stands for a session only where no column names one. */
static const char *const stems[FL_COLUMN_ROLES][TIERS] = {
    [FL_SESSION_COLUMN] = {" session sess sid visit usersession clicksession ", " basket cart playlist ",
                           " user uid visitor customer client cookie "},
    [FL_ITEM_COLUMN] = {" item iid product prod sku article aid asin goods clickeditem clickarticle ",
                        " movie track song video news content page listing book ", " url "},
    [FL_TIME_COLUMN] =
        {" time timestamp ts datetime eventtime eventtimestamp eventts clicktime "
         "clicktimestamp clickedat createdat unixtime unixtimestamp epoch epochtime timeframe ",
         " step position pos seq sequence ", " date eventdate clickdate day t when "},
};

static const char *const id_endings[] = {"id",     "ids",  "key", "no",   "nr", "num",
                                         "number", "code", "idx", "uuid", NULL};
static const char *const unit_endings[] = {"s", "sec", "seconds", "ms", "millis", "us", "ns", "utc", NULL};

/* Bytes of other scripts stay, so that their names can be told apart. */
static void simplify(char simple[MAX_NAME], const char *name) {
    size_t size = 0;
    for (; *name && size < MAX_NAME - 1; name++)
        if (isalnum((unsigned char)*name) || (unsigned char)*name >= 0x80)
            simple[size++] = (char)tolower((unsigned char)*name);
    simple[size] = '\0';
}

bool fl_headings_match(const char *first, const char *second) {
    char simple[2][MAX_NAME];
    simplify(simple[0], first);
    simplify(simple[1], second);
    return simple[0][0] && strcmp(simple[0], simple[1]) == 0;
}

int fl_header_find(const fl_row *header, const char *name) {
    for (size_t i = 0; i < header->count; i++)
        if (strcmp(header->cells[i], name) == 0)
            return (int)i;
    for (size_t i = 0; i < header->count; i++)
        if (fl_headings_match(header->cells[i], name))
            return (int)i;
    return FL_NO_COLUMN;
}

static bool is_listed(const char *list, const char *word, size_t length) {
    for (const char *at = list + 1; *at; at += strcspn(at, " ") + 1)
        if (strcspn(at, " ") == length && memcmp(at, word, length) == 0)
            return true;
    return false;
}

/* Higher is better, and 0 is not at all. Beside item_id, a column called item is likely to be a title. */
static int suitability(const char *name, fl_column_role role) {
    char simple[MAX_NAME];
    simplify(simple, name);
    size_t length = strlen(simple);
    for (int tier = 0; tier < TIERS; tier++) {
        const char *list = stems[role][tier];
        int score = 2 * (TIERS - tier);
        if (is_listed(list, simple, length))
            return score;
        for (const char *const *end = role == FL_TIME_COLUMN ? unit_endings : id_endings; *end; end++)
            if (fl_ends_with(simple, *end) && is_listed(list, simple, length - strlen(*end)))
                return role == FL_TIME_COLUMN ? score : score + 1;
    }
    return 0;
}

/* Whether the name holds the role's own word, as ga_session_id and product_name do. */
static bool mentions(const char *name, fl_column_role role) {
    char simple[MAX_NAME];
    simplify(simple, name);
    if (role == FL_SESSION_COLUMN)
        return strstr(simple, "session") != NULL;
    return role == FL_ITEM_COLUMN && (strstr(simple, "item") || strstr(simple, "product"));
}

int fl_header_recognise(const fl_row *header, fl_column_role role, int *rival) {
    int best = *rival = FL_NO_COLUMN;
    int best_score = 0;
    for (size_t i = 0; i < header->count; i++) {
        int score = suitability(header->cells[i], role);
        if (score > best_score) {
            best = (int)i;
            best_score = score;
            *rival = FL_NO_COLUMN;
        } else if (score > 0 && score == best_score) {
            *rival = (int)i;
        }
    }
    /* A stand-in, such as a user for a session, does not outrank a column that may be the real thing. */
    for (size_t i = 0; best_score > 0 && best_score < 2 * TIERS && i < header->count; i++)
        if (mentions(header->cells[i], role))
            *rival = (int)i;
    return best;
}
