#include "collection/provenance/input_sets.h"

#include "base/dictionary.h"
#include "collection/record/schema.h"

enum {
    UNKNOWN = -1,
    UNSEEN = -2
};

/* Inputs that share a path, and not their genes, cannot be told apart. */
static annfeed_status match_inputs(json_object *inputs, const af_values *paths, int32_t *sets,
                                   annfeed_error *error)
{
    af_dictionary known = {.keys = AF_STRINGS};
    annfeed_values names = af_values_view(paths);
    annfeed_status status = af_dictionary_add_all(&known, &names, error);
    for (int64_t i = 0; i < paths->length; i++)
        sets[i] = UNSEEN;
    for (size_t i = 0; status == ANNFEED_OK && i < af_json_length(inputs); i++) {
        json_object *input = json_object_array_get_idx(inputs, i);
        const char *path = af_json_text(af_json_member(input, AF_INPUT_PATH));
        int32_t code = path ? af_dictionary_find(&known, af_text_bytes(path)) : -1;
        int32_t set = (int32_t)af_min(af_recorded_count(input, AF_INPUT_MEASURED), INT32_MAX);
        if (code >= 0)
            sets[code] = sets[code] == UNSEEN || sets[code] == set ? set : UNKNOWN;
    }
    af_dictionary_free(&known);
    return status;
}

annfeed_status af_input_sets_open(const annfeed_dataset *dataset, af_input_sets *sets,
                                  annfeed_error *error)
{
    AF_TRY(af_dataset_open_obs(dataset,
                               (annfeed_selection){true, (const char *[]){AF_SOURCE_COLUMN}, 1},
                               &sets->obs, error));
    const af_column *column = sets->obs ? af_dataframe_column(sets->obs, AF_SOURCE_COLUMN) : NULL;
    if (!column || column->kind != ANNFEED_COLUMN_CATEGORICAL ||
        column->categories.dtype != ANNFEED_STRING)
        return ANNFEED_OK;
    af_node root = {0};
    annfeed_status status;
    AF_CHECK(af_tree_node(dataset->first_tree, "", "", &root, error));
    AF_CHECK(AF_NEW(sets->sets, column->categories.length, error));
    status = match_inputs(af_json_member(af_record_in(root.attributes), AF_RECORD_INPUTS),
                          &column->categories, sets->sets, error);
done:
    af_node_free(&root);
    return status;
}

annfeed_status af_input_sets_read(af_reader *reader, const af_input_sets *sets, const int64_t *rows,
                                  int64_t count, int32_t *numbers, annfeed_error *error)
{
    af_nullable_values codes = {0};
    annfeed_status status = ANNFEED_OK;
    if (sets->sets)
        AF_CHECK(af_column_read(reader, af_dataframe_column(sets->obs, AF_SOURCE_COLUMN), rows,
                                count, &codes, error));
    for (int64_t i = 0; i < count; i++) {
        int32_t code = sets->sets ? ((const int32_t *)codes.values.data.data)[i] : -1;
        numbers[i] = code < 0 || sets->sets[code] < 0 ? UNKNOWN : sets->sets[code];
    }
done:
    af_nullable_free(&codes);
    return status;
}

void af_input_sets_free(af_input_sets *sets)
{
    af_dataframe_release(sets->obs);
    free(sets->sets);
    *sets = (af_input_sets){0};
}
