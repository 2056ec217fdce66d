/* The caller's tensors: binding them, matching them with the job's, and moving their values. */
#include "state.h"

#include <stdlib.h>
#include <string.h>

static const flurry_kind kinds[] = {[FL_TENSOR_PARAMETER] = FLURRY_PARAMETER,
                                    [FL_TENSOR_STATISTIC] = FLURRY_STATISTIC,
                                    [FL_TENSOR_FROZEN] = FLURRY_FROZEN,
                                    [FL_TENSOR_COUNTER] = FLURRY_COUNTER,
                                    [FL_TENSOR_PRIVATE] = FLURRY_PRIVATE};

fl_status fl_library_describe(flurry_client *client) {
    const fl_role *role = &client->shell.role;
    const fl_layout *layout = &role->job.layout;
    json_t *document = fl_recipe_document(&role->job.recipe);
    char *recipe = json_dumps(document, JSON_COMPACT);
    json_decref(document);
    client->tensors = recipe ? calloc(layout->count + 1, sizeof *client->tensors) : NULL;
    if (!client->tensors) {
        free(recipe);
        return FL_NO_MEMORY(&client->error);
    }
    client->job = (flurry_job){role->self.id, role->job.recipe.federation.trainers, layout->count, recipe};
    for (size_t i = 0; i < layout->count; i++) {
        const fl_tensor *tensor = &layout->tensors[i];
        client->tensors[i] = (flurry_tensor){.name = tensor->name,
                                             .type = fl_dtype_name(tensor->dtype),
                                             .kind = kinds[tensor->kind],
                                             .rank = (size_t)tensor->rank,
                                             .shape = tensor->shape,
                                             .bytes = fl_tensor_bytes(tensor)};
    }
    return FL_OK;
}

const flurry_tensor *flurry_tensor_at(const flurry_client *client, size_t index) {
    return index < client->job.tensor_count ? &client->tensors[index] : NULL;
}

/* Binding. */

/* NULL if there is none. */
static struct fl_binding *find(const fl_bindings *bindings, const char *name) {
    const json_t *index = name ? json_object_get(bindings->indexes, name) : NULL;
    return index ? &bindings->items[json_integer_value(index)] : NULL;
}

static fl_status add_binding(fl_bindings *bindings, const char *name, fl_dtype dtype, size_t rank,
                             const int64_t *shape, void *values, fl_error *error) {
    size_t index = bindings->layout.count;
    if ((index & (index - 1)) == 0) {
        struct fl_binding *items = realloc(bindings->items, (2 * index + 1) * sizeof *items);
        if (!items)
            return FL_NO_MEMORY(error);
        bindings->items = items;
    }
    if (json_object_set_new(bindings->indexes, name, json_integer((json_int_t)index)) != 0)
        return FL_REJECT(error, "the tensor name %s is not UTF-8", name);
    fl_status status = fl_layout_add(&bindings->layout, name, (int)FL_MIN(rank, INT_MAX), shape, error);
    if (status != FL_OK) {
        json_object_del(bindings->indexes, name);
        return status;
    }
    bindings->layout.tensors[index].dtype = dtype;
    bindings->items[index] = (struct fl_binding){.values = values};
    return FL_OK;
}

static fl_status bind_tensor(flurry_client *client, const char *name, const char *type, size_t rank,
                             const int64_t *shape, void *values) {
    fl_error *error = &client->error;
    if (client->stage != FL_STAGE_NEW)
        FL_TRY(fl_library_expect(client, FL_STAGE_OPEN, "flurry_bind"));
    if (!name || !type || (rank > 0 && !shape))
        return FL_REJECT(error, "flurry_bind: a tensor needs a name, a type and a shape");
    if (find(&client->bindings, name))
        return FL_REJECT(error, "the tensor %s is bound twice", name);
    fl_dtype dtype = fl_dtype_find(type);
    if (dtype == FL_DTYPE_UNKNOWN)
        return FL_REJECT(error, "%s is %s; Flurry takes F16, BF16, F32, F64, integers and BOOL", name, type);
    return add_binding(&client->bindings, name, dtype, rank, shape, values, error);
}

flurry_status flurry_bind(flurry_client *client, const char *name, const char *type, size_t rank,
                          const int64_t *shape, void *values) {
    return fl_library_answer(client, bind_tensor(client, name, type, rank, shape, values));
}

void fl_bindings_free(fl_bindings *bindings) {
    fl_layout_free(&bindings->layout);
    json_decref(bindings->indexes);
    free(bindings->items);
}

static fl_status save(const fl_bindings *bindings, const char *path, fl_error *error) {
    const fl_layout *layout = &bindings->layout;
    if (!path || !path[0] || fl_is_folder(path))
        return FL_REJECT(error, "cannot save the model as '%s': name a file", path ? path : "");
    for (size_t i = 0; i < layout->count; i++)
        if (!bindings->items[i].values && layout->tensors[i].size > 0)
            return FL_REJECT(error, "cannot save %s, which was bound without values",
                             layout->tensors[i].name);
    fl_path folder;
    fl_path_parent(&folder, path);
    FL_TRY(fl_folder_make(folder.text, error));
    const void **values = calloc(layout->count + 1, sizeof *values);
    json_t *metadata = json_pack("{s:s}", "format", "pt");
    for (size_t i = 0; values && i < layout->count; i++)
        values[i] = bindings->items[i].values ? bindings->items[i].values : "";
    fl_status status = values && metadata
                           ? fl_safetensors_write_tensors(path, layout, values, metadata, error)
                           : FL_NO_MEMORY(error);
    json_decref(metadata);
    free((void *)values);
    return status;
}

flurry_status flurry_save(flurry_client *client, const char *path) {
    return fl_library_answer(client, save(&client->bindings, path, &client->error));
}

/* Matching. */

static fl_status compare(const fl_tensor *ours, const fl_tensor *jobs, fl_error *error) {
    char our_shape[FL_SHAPE_TEXT];
    char jobs_shape[FL_SHAPE_TEXT];
    fl_shape_format(our_shape, ours->rank, ours->shape);
    fl_shape_format(jobs_shape, jobs->rank, jobs->shape);
    if (!fl_same_shape(ours, jobs))
        return FL_REJECT(error, "%s has shape %s here, but %s in the job", ours->name, our_shape, jobs_shape);
    if (ours->dtype != jobs->dtype)
        return FL_REJECT(error, "%s is %s here, but %s in the job", ours->name, fl_dtype_name(ours->dtype),
                         fl_dtype_name(jobs->dtype));
    return FL_OK;
}

static fl_status match(fl_bindings *bindings, const fl_layout *job, fl_error *error) {
    const char *lacked = NULL;
    for (size_t i = 0; i < bindings->layout.count; i++)
        bindings->items[i].tensor = SIZE_MAX;
    for (size_t i = 0; i < job->count; i++) {
        struct fl_binding *binding = find(bindings, job->tensors[i].name);
        if (binding)
            binding->tensor = i;
        else if (!lacked)
            lacked = job->tensors[i].name;
    }
    for (size_t i = 0; i < bindings->layout.count; i++) {
        const fl_tensor *ours = &bindings->layout.tensors[i];
        if (bindings->items[i].tensor != SIZE_MAX)
            FL_TRY(compare(ours, &job->tensors[bindings->items[i].tensor], error));
        else if (lacked)
            return FL_REJECT(error, "%s is not in the job, and the job's %s is not here", ours->name, lacked);
        else
            return FL_REJECT(error, "%s is not in the job", ours->name);
    }
    return lacked ? FL_REJECT(error, "the job's %s is not here", lacked) : FL_OK;
}

fl_status fl_library_match(flurry_client *client) {
    fl_status status = match(&client->bindings, &client->shell.role.job.layout, &client->error);
    if (status != FL_OK)
        fl_error_prefix(&client->error, "the model differs from the job's");
    return status;
}

/* Moving values. */

static const fl_tensor *tensor_of(const flurry_client *client, const struct fl_binding *binding) {
    return &client->shell.role.job.layout.tensors[binding->tensor];
}

static fl_status read_values(flurry_client *client, const struct fl_binding *binding, void *values) {
    const fl_tensor *wanted = tensor_of(client, binding);
    if (wanted->size == 0)
        return FL_OK;
    if (client->turn) {
        fl_weights weights = fl_turn_weights(client->turn);
        fl_weights_get(&weights, binding->tensor, values);
        return FL_OK;
    }
    const fl_tensor *stored = fl_safetensors_find(client->final_model, wanted->name);
    if (!stored || stored->dtype != wanted->dtype || stored->size != wanted->size)
        return FL_FAIL(&client->error, "%s lacks this job's %s; remove it and run the job again",
                       client->shell.model.text, wanted->name);
    return fl_safetensors_read_bytes(client->final_model, stored, values, &client->error);
}

static void write_values(flurry_client *client, const struct fl_binding *binding, const void *values) {
    fl_weights weights = fl_turn_weights(client->turn);
    if (tensor_of(client, binding)->size > 0)
        fl_weights_subtract(&weights, binding->tensor, values, client->turn->delta, client->turn->personal);
}

fl_status fl_library_fill(flurry_client *client) {
    for (size_t i = 0; i < client->bindings.layout.count; i++) {
        struct fl_binding *binding = &client->bindings.items[i];
        binding->written = false;
        if (binding->values)
            FL_TRY(read_values(client, binding, binding->values));
    }
    return FL_OK;
}

fl_status fl_library_take(flurry_client *client) {
    for (size_t i = 0; i < client->bindings.layout.count; i++) {
        struct fl_binding *binding = &client->bindings.items[i];
        const fl_tensor *tensor = tensor_of(client, binding);
        if (binding->written || tensor->kind == FL_TENSOR_FROZEN || tensor->size == 0)
            continue;
        if (!binding->values)
            return FL_REJECT(&client->error, "flurry_send: %s has not been written", tensor->name);
        write_values(client, binding, binding->values);
    }
    return FL_OK;
}

static fl_status find_sized(flurry_client *client, const char *name, const void *values, size_t bytes,
                            struct fl_binding **binding) {
    *binding = find(&client->bindings, name);
    if (!*binding)
        return FL_REJECT(&client->error, "the model has no tensor %s", name ? name : "without a name");
    size_t wanted = fl_tensor_bytes(tensor_of(client, *binding));
    if (bytes != wanted || (!values && wanted > 0))
        return FL_REJECT(&client->error, "%s takes %zu bytes, not %zu", name, wanted, values ? bytes : 0);
    return FL_OK;
}

static fl_status read_tensor(flurry_client *client, const char *name, void *values, size_t bytes) {
    struct fl_binding *binding = NULL;
    FL_TRY(fl_library_expect(client, FL_STAGE_CONNECTED, "flurry_read"));
    if (!client->turn && !client->final_model)
        return FL_REJECT(&client->error, "flurry_read: there is no task in hand");
    FL_TRY(find_sized(client, name, values, bytes, &binding));
    return read_values(client, binding, values);
}

flurry_status flurry_read(flurry_client *client, const char *name, void *values, size_t bytes) {
    return fl_library_answer(client, read_tensor(client, name, values, bytes));
}

static fl_status write_tensor(flurry_client *client, const char *name, const void *values, size_t bytes) {
    struct fl_binding *binding = NULL;
    FL_TRY(fl_library_expect(client, FL_STAGE_CONNECTED, "flurry_write"));
    if (!client->turn || client->round.task != FLURRY_TRAIN)
        return FL_REJECT(&client->error, "flurry_write: there is no training task in hand");
    FL_TRY(find_sized(client, name, values, bytes, &binding));
    write_values(client, binding, values);
    binding->written = true;
    return FL_OK;
}

flurry_status flurry_write(flurry_client *client, const char *name, const void *values, size_t bytes) {
    return fl_library_answer(client, write_tensor(client, name, values, bytes));
}
