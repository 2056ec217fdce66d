#include "datasets/text/xml.h"

#include "base/json.h"
#include "datasets/text/lines.h"

#include <iconv.h>
#include <stdio.h>
#include <string.h>

static bool recode(const fl_text *from, const char *encoding, fl_text *to) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    char *source = from->data;
    size_t left = from->size;
    for (size_t room = 0; left > 0;) {
        char piece[4096];
        char *target = piece;
        room = sizeof piece;
        iconv(converter, &source, &left, &target, &room);
        if (room == sizeof piece)
            break;
        fl_text_add(to, piece, sizeof piece - room);
    }
    iconv_close(converter);
    return left == 0 && to->data && !to->failed;
}

static bool is_utf8(const fl_text *content) {
    json_t *text = json_stringn(content->data, content->size);
    json_decref(text);
    return text != NULL;
}

/* An editor that saves in another encoding leaves the declaration as it was, so that counts only for bytes
 * that are not Unicode. */
static fl_status make_utf8(const char *path, fl_text *content, fl_error *error) {
    if (is_utf8(content))
        return FL_OK;
    const char *declared =
        memmem(content->data, FL_MIN(content->size, 100), "encoding=", strlen("encoding="));
    char encoding[32] = "UTF-8";
    if (declared)
        sscanf(declared, "encoding=%*1[\"']%31[A-Za-z0-9_-]", encoding);
    fl_text recoded = {0};
    if (!recode(content, encoding, &recoded)) {
        fl_text_free(&recoded);
        return FL_REJECT(error, "%s is not %s text; save it as UTF-8", path, encoding);
    }
    fl_text_free(content);
    *content = recoded;
    return FL_OK;
}

fl_status fl_xml_text_read(const char *path, fl_text *content, fl_error *error) {
    FL_TRY(fl_text_file_read(path, FL_MAX_XML_BYTES + 1, content, error));
    if (content->size > FL_MAX_XML_BYTES)
        return FL_REJECT(error, "%s is larger than the limit of %d MiB", path, FL_MAX_XML_BYTES >> 20);
    return make_utf8(path, content, error);
}
