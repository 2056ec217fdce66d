/* The optimiser, the learning options and the cluster. The defaults are IDLE's. */
#include "tools/dlmdl/translate.h"

#include "base/peer.h"

#include <string.h>

enum { MAX_STEPS = 1000000000, MAX_BATCH = 1 << 20 };

static void read_schedule(fl_fields *attributes, fl_dlmdl_optimizer *optimizer) {
    enum { FIX, STEP, INV };
    static const char *const types[] = {"fix", "step", "inv", NULL};
    fl_fields it = fl_fields_child(attributes, "lr_scheduler");
    int type = fl_field_choice(&it, "type", FIX, types);
    optimizer->schedule = types[type];
    if (type != FIX)
        optimizer->factor = fl_field_number(&it, "factor", FL_NO_DEFAULT, 1e-9, 1);
    if (type == STEP)
        optimizer->step = fl_field_integer(&it, "step", FL_NO_DEFAULT, 1, MAX_STEPS);
    if (type == INV)
        optimizer->power = fl_field_number(&it, "power", FL_NO_DEFAULT, 0, 100);
    fl_fields_close(&it);
}

void fl_dlmdl_read_optimizer(fl_dlmdl_node *node, fl_dlmdl_optimizer *optimizer) {
    const double below_one = 0.999999;
    const char *type = node->type->name;
    fl_fields *it = &node->attributes;
    *optimizer = (fl_dlmdl_optimizer){.name = node->name, .type = type};
    optimizer->lr = fl_field_number(it, "lr", FL_NO_DEFAULT, 0, 1e6);
    optimizer->clip = fl_field_number(it, "clip_grad", 0, 1e-12, 1e12);
    if (strcmp(type, "momentum") == 0 || strcmp(type, "nesterov") == 0) {
        optimizer->momentum = fl_field_number(it, "momentum", 0.9, 0, 1);
    } else if (strcmp(type, "adam") == 0) {
        optimizer->beta1 = fl_field_number(it, "beta1", 0.9, 0, below_one);
        optimizer->beta2 = fl_field_number(it, "beta2", 0.999, 0, below_one);
        optimizer->epsilon = fl_field_number(it, "epsilon", 1e-8, 1e-30, 1);
    } else if (strcmp(type, "adagrad") == 0) {
        optimizer->accumulator = fl_field_number(it, "beta1", 0.1, 0, 1e6); /* IDLE's name for it */
        optimizer->epsilon = fl_field_number(it, "epsilon", 1e-8, 1e-30, 1);
    } else if (strcmp(type, "adadelta") == 0) {
        optimizer->decay = fl_field_number(it, "rho", 0.95, 0, below_one);
        optimizer->epsilon = fl_field_number(it, "epsilon", 1e-8, 1e-30, 1);
    } else if (strcmp(type, "rmsprop") == 0) {
        optimizer->decay = fl_field_number(it, "decay", 0.9, 0, below_one);
        optimizer->momentum = fl_field_number(it, "mom", fl_field_number(it, "momentum", 0, 0, 1), 0, 1);
        optimizer->epsilon = fl_field_number(it, "epsilon", 1e-10, 1e-30, 1);
        if (fl_field_flag(it, "centered", false))
            fl_fields_reject(it, "centered must be false: Flurry's RMSProp is not centred");
    }
    read_schedule(it, optimizer);
}

static void read_cluster(fl_fields *top, fl_dlmdl_options *options) {
    const json_t *cluster = fl_field(top, "cluster");
    if (cluster && !json_is_array(cluster))
        fl_fields_reject(top, "\"cluster\" must be a list, in [ ]");
    for (size_t i = 0; i < json_array_size(cluster); i++) {
        char place[48];
        fl_format(place, sizeof place, "cluster entry %zu", i + 1);
        fl_fields entry = fl_fields_open(top->reading, json_array_get(cluster, i), place);
        bool server = fl_field_choice(&entry, "task", 0, FL_CHOICES("worker", "ps"));
        (*(server ? &options->servers : &options->workers))++;
        json_object_clear(entry.unread);
        fl_fields_close(&entry);
    }
    if (json_array_size(cluster) > 0)
        fl_reading_skip(top->reading, "the cluster's addresses and devices");
    if (options->workers > FL_MAX_TRAINERS || options->servers > FL_MAX_SERVERS)
        fl_fields_reject(top, "the cluster may have %d workers and %d servers at most", FL_MAX_TRAINERS,
                         FL_MAX_SERVERS);
}

void fl_dlmdl_read_options(fl_fields *top, fl_dlmdl_options *options) {
    fl_fields it = fl_fields_child(top, "learning_option");
    options->retrain = fl_field_choice(&it, "option", 0, FL_CHOICES("TRAIN", "RETRAIN"));
    options->model_parallel = fl_field_choice(&it, "parallel", 0, FL_CHOICES("DP", "MP"));
    options->data_path = fl_field_text(&it, "data_path");
    options->label_path = fl_field_text(&it, "label_path");
    options->test_data_path = fl_field_text(&it, "test_data_path");
    options->test_label_path = fl_field_text(&it, "test_label_path");
    options->file_format = fl_field_text(&it, "file_format");
    options->checkpoint_path = fl_field_text(&it, "checkpoint_path");
    options->batch_size = fl_field_integer(&it, "batch_size", 0, 1, MAX_BATCH);
    options->iteration = fl_field_integer(&it, "iteration", 0, 1, MAX_STEPS);
    options->train_display = fl_field_integer(&it, "train_display", 0, 0, MAX_STEPS);
    options->checkpoint_interval = fl_field_integer(&it, "checkpoint_interval", 0, 0, MAX_STEPS);
    options->test_batch_size = fl_field_integer(&it, "test_batch_size", 0, 0, MAX_BATCH);
    options->test_iteration = fl_field_integer(&it, "test_iteration", 0, 0, MAX_STEPS);
    options->test_interval = fl_field_integer(&it, "test_interval", 0, 0, MAX_STEPS);
    fl_fields_close(&it);
    read_cluster(top, options);
}
