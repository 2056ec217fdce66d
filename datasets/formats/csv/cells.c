#include "datasets/formats/csv/cells.h"

#include "datasets/text/letters.h"

#include <iconv.h>
#include <jansson.h>
#include <string.h>
#include <strings.h>

static bool is_among(const char *cell, const char *const *words) {
    for (; *words; words++)
        if (strcasecmp(cell, *words) == 0)
            return true;
    return false;
}

bool fl_cell_is_missing(const char *cell) {
    return is_among(cell,
                    (const char *const[]){"", "?", "NA", "N/A", "#N/A", "<NA>", "NaN", "null", "\\N", NULL});
}

bool fl_cell_is_no_number(const char *cell) {
    return is_among(cell,
                    (const char *const[]){"-", "--", "\u2013", "\u2014", ".", "none", "n.a.", "-nan", NULL});
}

bool fl_cell_heads_totals(const char *cell) {
    return is_among(cell, (const char *const[]){"total", "total:", "totals", "grand total", "sum", "summe",
                                                "gesamt", NULL});
}

int32_t fl_cell_truth(const char *cell) {
    if (is_among(cell, (const char *const[]){"true", "yes", NULL}))
        return 1;
    return is_among(cell, (const char *const[]){"false", "no", NULL}) ? 0 : -1;
}

static void add_western(fl_text *room, const char *cell, size_t size) {
    iconv_t converter = iconv_open("UTF-8", "WINDOWS-1252");
    if ((intptr_t)converter == -1) {
        fl_text_add(room, cell, size);
        return;
    }
    for (char *from = (char *)cell; size > 0;) {
        char piece[256];
        char *to = piece;
        size_t left = sizeof piece;
        iconv(converter, &from, &size, &to, &left);
        if (to == piece) { /* one of the five bytes that it leaves undefined */
            *to++ = '?';
            from++, size--;
        }
        fl_text_add(room, piece, (size_t)(to - piece));
    }
    iconv_close(converter);
}

const char *fl_cell_tidy(const char *cell, fl_text *room) {
    const char *at = cell;
    while (*at >= ' ' && *at < 0x7F)
        at++;
    if (!*at)
        return cell;
    size_t size = strlen(cell);
    json_t *valid = json_stringn(cell, size);
    room->size = 0;
    if (valid)
        fl_text_add(room, cell, size);
    else
        add_western(room, cell, size);
    json_decref(valid);
    if (room->failed)
        return "";
    for (char *space = room->data; (space = strpbrk(space, "\t\n"));)
        *space = ' ';
    fl_make_printable(room->data);
    fl_letters_compose(room->data);
    room->size = strlen(room->data);
    while (room->size > 0 && room->data[room->size - 1] == ' ')
        room->data[--room->size] = '\0';
    return room->data + strspn(room->data, " ");
}
