/* The tables of a file or a dataset. */
#include "dataset/dataset.h"
#include "join/columns/table.h"

annfeed_status annfeed_file_open_obs(const annfeed_file *file, annfeed_selection columns,
                                     annfeed_table **table, annfeed_error *error)
{
    *table = NULL;
    size_t count = file->names.count;
    af_dataframe **frames = NULL;
    int64_t *starts = NULL;
    annfeed_status status;
    AF_CHECK(AF_NEW(frames, count, error));
    AF_CHECK(AF_NEW(starts, count + 1, error));
    for (size_t i = 0; i < count; i++) {
        af_location location;
        AF_CHECK(af_file_locate(file, i, &location, error));
        AF_CHECK(
            af_dataframe_open(location.tree, location.root, "obs", columns, &frames[i], error));
        AF_CHECK(af_check_recorded_rows(file, location, "obs", frames[i]->row_count, error));
        if (!af_add_fits(starts[i], frames[i]->row_count, &starts[i + 1]))
            AF_CHECK(af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: it is impossibly long",
                             frames[i]->label));
    }
    AF_CHECK(af_table_create(frames, starts, count, NULL, table, error));
    AF_CHECK(af_table_require(*table, columns, error));
done:
    for (size_t i = 0; frames && i < count; i++)
        af_dataframe_release(frames[i]);
    free(frames);
    free(starts);
    if (status != ANNFEED_OK) {
        annfeed_table_free(*table);
        *table = NULL;
    }
    return status;
}

annfeed_status annfeed_dataset_open_row_names(const annfeed_dataset *dataset, annfeed_table **table,
                                              annfeed_error *error)
{
    *table = NULL;
    if (!dataset->tree)
        return ANNFEED_OK;
    int64_t rows = dataset->matrix.about.shape[0];
    af_dataframe *obs;
    AF_TRY(af_dataframe_open(dataset->tree, dataset->element.owner, "obs", AF_NO_COLUMNS, &obs,
                             error));
    annfeed_status status = af_dataframe_check_rows(obs, dataset->element.path, rows, error);
    if (status == ANNFEED_OK)
        status = af_table_create(&obs, (int64_t[]){0, rows}, 1, NULL, table, error);
    af_dataframe_release(obs);
    return status;
}

annfeed_status annfeed_dataset_open_var(const annfeed_dataset *dataset, annfeed_table **table,
                                        annfeed_error *error)
{
    *table = NULL;
    if (!dataset->genes.var)
        return ANNFEED_OK;
    af_dataframe *var;
    AF_TRY(af_dataframe_open(dataset->tree, dataset->element.owner, dataset->element.var,
                             (annfeed_selection){0}, &var, error));
    annfeed_status status =
        af_table_create(&var, (int64_t[]){0, var->row_count}, 1, NULL, table, error);
    af_dataframe_release(var);
    return status;
}
