#include "nn/optimizer.h"

#include <float.h>
#include <math.h>
#include <string.h>

static fl_status check_range(const char *name, double value, double limit, fl_error *error) {
    if (value >= 0 && value < limit)
        return FL_OK;
    if (isinf(limit))
        return FL_REJECT(error, "the optimiser's %s must be finite and at least 0, not %g", name, value);
    return FL_REJECT(error, "the optimiser's %s must be at least 0 and below %g, not %g", name, limit, value);
}

fl_status fl_optimizer_check(const fl_optimizer_settings *settings, size_t tensors, fl_rule *rule,
                             fl_error *error) {
    for (size_t i = 0; settings->rate_multipliers && i < tensors; i++)
        FL_TRY(check_range("rate multiplier", settings->rate_multipliers[i], INFINITY, error));
    FL_TRY(check_range("weight_decay", settings->weight_decay, INFINITY, error));
    FL_TRY(check_range("clip", settings->clip, INFINITY, error));
    FL_TRY(check_range("clip_value", settings->clip_value, INFINITY, error));
    FL_TRY(check_range("pull", settings->transform.pull, INFINITY, error));
    if (strcmp(settings->name, "nesterov") == 0) {
        *rule = FL_RULE_NESTEROV;
        return check_range("momentum", settings->momentum, INFINITY, error);
    }
    if (strcmp(settings->name, "adadelta") == 0) {
        *rule = FL_RULE_ADADELTA;
        FL_TRY(check_range("rho", settings->rho, 1, error));
        return check_range("epsilon", settings->epsilon, INFINITY, error);
    }
    if (strcmp(settings->name, "rmsprop") == 0) {
        *rule = settings->momentum > 0 ? FL_RULE_RMSPROP_MOMENTUM : FL_RULE_RMSPROP;
        FL_TRY(check_range("momentum", settings->momentum, INFINITY, error));
        FL_TRY(check_range("rho", settings->rho, 1, error));
        return check_range("epsilon", settings->epsilon, INFINITY, error);
    }
    if (strcmp(settings->name, "sgd") == 0) {
        *rule = settings->momentum > 0 ? FL_RULE_MOMENTUM : FL_RULE_SGD;
        return check_range("momentum", settings->momentum, INFINITY, error);
    }
    if (strcmp(settings->name, "adam") == 0) {
        *rule = FL_RULE_ADAM;
        FL_TRY(check_range("beta1", settings->beta1, 1, error));
        FL_TRY(check_range("beta2", settings->beta2, 1, error));
        return check_range("epsilon", settings->epsilon, INFINITY, error);
    }
    if (strcmp(settings->name, "adagrad") == 0) {
        *rule = FL_RULE_ADAGRAD;
        FL_TRY(check_range("accumulator", settings->accumulator, INFINITY, error));
        return check_range("epsilon", settings->epsilon, INFINITY, error);
    }
    return FL_REJECT(error,
                     "unknown optimiser \"%s\"; there are sgd, nesterov, adam, adagrad, adadelta and rmsprop",
                     settings->name);
}

int fl_rule_moments(fl_rule rule) {
    static const int moments[] = {
        [FL_RULE_SGD] = 0,     [FL_RULE_MOMENTUM] = 1,        [FL_RULE_ADAGRAD] = 1,
        [FL_RULE_ADAM] = 2,    [FL_RULE_NESTEROV] = 1,        [FL_RULE_ADADELTA] = 2,
        [FL_RULE_RMSPROP] = 1, [FL_RULE_RMSPROP_MOMENTUM] = 2};
    return moments[rule];
}

fl_update fl_optimizer_step(const fl_optimizer_settings *settings, fl_rule rule, double learning_rate,
                            uint64_t step) {
    fl_update update = {.rule = rule, .rate = (float)learning_rate};
    update.weight_decay = (float)settings->weight_decay;
    update.pull = (float)settings->transform.pull;
    update.epsilon = (float)settings->epsilon;
    update.accumulator = (float)settings->accumulator;
    update.limit = (float)fmin(settings->clip_value, FLT_MAX);
    if (rule == FL_RULE_MOMENTUM || rule == FL_RULE_NESTEROV || rule == FL_RULE_RMSPROP_MOMENTUM)
        update.beta1 = (float)settings->momentum;
    if (rule == FL_RULE_ADADELTA || rule == FL_RULE_RMSPROP || rule == FL_RULE_RMSPROP_MOMENTUM) {
        update.beta2 = (float)settings->rho;
        update.gain2 = (float)(1 - settings->rho);
    }
    if (rule == FL_RULE_ADAM) {
        update.rate = (float)(learning_rate / (1 - pow(settings->beta1, (double)step)));
        update.beta2 = (float)settings->beta2;
        update.gain1 = (float)(1 - settings->beta1);
        update.gain2 = (float)(1 - settings->beta2);
        update.correction = (float)(1 / sqrt(1 - pow(settings->beta2, (double)step)));
    }
    return update;
}

static fl_blend follow(fl_blend momentum, double beta) {
    return (fl_blend){beta * momentum.of_gradient + 1, beta * momentum.of_momentum};
}

void fl_course_add(fl_course *course, const fl_update *update) {
    const fl_rule rule = update->rule;
    if (rule != FL_RULE_SGD && rule != FL_RULE_MOMENTUM && rule != FL_RULE_NESTEROV)
        return;
    course->momentum = follow(course->momentum, update->beta1);
    const fl_blend step =
        rule == FL_RULE_NESTEROV ? follow(course->momentum, update->beta1) : course->momentum;
    course->distance.of_gradient += update->rate * step.of_gradient;
    course->distance.of_momentum += update->rate * step.of_momentum;
}
