/* Tells a changed attribute of a group from what tools do to it: add rows, and add, rewrite or
 * remove columns. */
#include "array/json.h"
#include "array/zarr/stamp.h"

#define COLUMNS "column-order"

static const char *const NOTED[] = {
    "encoding-type", "encoding-version", "shape", "_index", COLUMNS, "ordered", "na-value",
};

annfeed_status af_note_written(json_object *attributes, annfeed_error *error)
{
    json_object *written = json_object_new_object();
    AF_TRY(af_json_set(af_json_member(attributes, "annfeed"), "written", written, error));
    for (size_t i = 0; i < AF_COUNT(NOTED); i++) {
        json_object *value = af_json_member(attributes, NOTED[i]);
        if (value)
            AF_TRY(af_json_set(written, NOTED[i], json_object_get(value), error));
    }
    return ANNFEED_OK;
}

static annfeed_status is_stamped(af_store *store, const char *dataframe, const char *column,
                                 bool *found, annfeed_error *error)
{
    char *path;
    af_object source;
    json_object *document;
    AF_TRY(AF_KEEP(path, af_path_join(dataframe, column), error));
    annfeed_status status = af_document_load(store, path, "zarr.json", &source, &document, error);
    *found = af_stamp_of(af_json_member(document, "attributes")) != NULL;
    json_object_put(document);
    free(path);
    return status;
}

/* Whether the written columns are still listed in their order; given a store, only those of them
 * that are still annfeed's. */
static annfeed_status keeps_order(af_store *store, const char *dataframe, json_object *written,
                                  json_object *listed, bool *kept, annfeed_error *error)
{
    size_t at = 0;
    *kept = true;
    for (size_t i = 0; i < af_json_length(written) && *kept; i++) {
        json_object *name = json_object_array_get_idx(written, i);
        bool counts = true;
        if (store)
            AF_TRY(is_stamped(store, dataframe, af_json_text(name), &counts, error));
        while (counts && at < af_json_length(listed) &&
               !json_object_equal(name, json_object_array_get_idx(listed, at)))
            at++;
        *kept = !counts || at < af_json_length(listed);
    }
    return ANNFEED_OK;
}

static json_object *width_in(json_object *shape)
{
    return af_json_length(shape) == 2 ? json_object_array_get_idx(shape, 1) : NULL;
}

annfeed_status af_check_written(af_store *store, const char *path, json_object *attributes,
                                annfeed_error *error)
{
    json_object *written = af_json_member(af_json_member(attributes, "annfeed"), "written");
    for (size_t i = 0; written && i < AF_COUNT(NOTED); i++) {
        json_object *then = af_json_member(written, NOTED[i]);
        json_object *now = af_json_member(attributes, NOTED[i]);
        bool kept = !then || json_object_equal(then, now);
        if (!kept && strcmp(NOTED[i], "shape") == 0) /* indptr bears out the rows */
            kept = json_object_equal(width_in(then), width_in(now));
        if (!kept && strcmp(NOTED[i], COLUMNS) == 0) {
            AF_TRY(keeps_order(NULL, path, then, now, &kept, error));
            if (!kept)
                AF_TRY(keeps_order(store, path, then, now, &kept, error));
        }
        if (!kept)
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "its attribute \"%s\" is %.200s, but annfeed wrote %.200s (if it was "
                           "changed on purpose, remove the group's attribute \"annfeed\")",
                           NOTED[i], af_json_show(now), af_json_show(then));
    }
    return ANNFEED_OK;
}
