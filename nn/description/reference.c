/* The tables of docs/layers.md. */
#include "nn/description/builder.h"

#include <string.h>

static void print_synonyms(fl_text *text, const char *names) {
    const char *others = strchr(names, ',');
    fl_text_printf(text, "| `%s` | %s |", fl_first_name(names).text, others ? others + 2 : "");
}

static void print_types(fl_text *text, const char *title, const fl_entry_table *table) {
    fl_text_printf(text, "### %s\n\n| Type | Also | Settings | Meaning |\n|---|---|---|---|\n", title);
    for (const fl_entry_type *type = table->types; type < table->types + table->count; type++) {
        print_synonyms(text, type->names);
        for (size_t i = 0; i < FL_MAX_TYPE_SETTINGS && type->settings[i].initial; i++) {
            const char *initial = type->settings[i].initial;
            const bool required = strcmp(initial, FL_REQUIRED) == 0;
            fl_text_printf(text, required ? "%s **`%s`**" : "%s `%s`", i ? "," : "",
                           fl_first_name(fl_settings[type->settings[i].id].names).text);
            if (!required && initial[0])
                fl_text_printf(text, " %s", initial);
        }
        fl_text_printf(text, "%s | %s |\n", type->learns ? " †" : "", type->help);
    }
    fl_text_printf(text, "\n");
}

void fl_description_document(fl_text *text) {
    print_types(text, "Layers", &fl_layer_table);
    print_types(text, "Initialisers", &fl_initialiser_table);
    fl_text_printf(text, "### Settings\n\n| Setting | Also | Is |\n|---|---|---|\n");
    for (size_t i = 0; i < FL_SETTING_COUNT; i++) {
        char form[160];
        fl_setting_describe(&fl_settings[i], form, sizeof form);
        print_synonyms(text, fl_settings[i].names);
        fl_text_printf(text, " %s |\n", form);
    }
}
