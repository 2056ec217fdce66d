#include "scheduler/watch/page.h"

#include "job/job.h"

#include <openssl/evp.h>
#include <string.h>

typedef struct {
    unsigned char text[48];
} source_hash;

static fl_status hash_source(source_hash *hash, const char *source, fl_error *error) {
    uint8_t digest[32];
    FL_TRY(fl_digest(digest, sizeof digest, source, strlen(source), error));
    EVP_EncodeBlock(hash->text, digest, sizeof digest);
    return FL_OK;
}

fl_status fl_page_policy_make(fl_page_policy *policy, bool live, fl_error *error) {
    source_hash style;
    source_hash script;
    FL_TRY(hash_source(&style, fl_page_style, error));
    FL_TRY(hash_source(&script, fl_page_script, error));
    fl_format(policy->text, sizeof policy->text,
              "default-src 'none'; style-src 'sha256-%s'; script-src 'sha256-%s'; img-src data:; %s"
              "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
              style.text, script.text, live ? "connect-src 'self'; " : "");
    return FL_OK;
}

static fl_span span_of(const char *text) {
    return (fl_span){text, strlen(text)};
}

void fl_page_add(fl_text *text, const fl_page_policy *policy, bool live, fl_span data) {
    const struct {
        const char *mark;
        fl_span content;
    } blanks[] = {{"{{policy}}", span_of(policy->text)},
                  {"{{style}}", span_of(fl_page_style)},
                  {"{{mode}}", span_of(live ? "live" : "saved")},
                  {"{{data}}", data},
                  {"{{script}}", span_of(fl_page_script)}}; /* in their order in page.html */
    const char *rest = fl_page_html;
    for (size_t i = 0; i < FL_COUNT(blanks); i++) {
        const char *mark = strstr(rest, blanks[i].mark);
        if (!mark)
            continue;
        fl_text_add(text, rest, (size_t)(mark - rest));
        fl_text_add(text, blanks[i].content.data, blanks[i].content.size);
        rest = mark + strlen(blanks[i].mark);
    }
    fl_text_add(text, rest, strlen(rest));
}
