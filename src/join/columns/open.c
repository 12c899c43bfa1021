/* The tables of a file or a dataset. */
#include "dataset/dataset.h"
#include "join/columns/table.h"

/* Joins the frames, once `status` says that they are all open. On failure there is no table. */
static annfeed_status finish(annfeed_table **table, annfeed_selection columns,
                             annfeed_status status, annfeed_error *error)
{
    AF_CHECK(status);
    AF_CHECK(af_table_join(*table, NULL, AF_ALL_COLUMNS, NULL, error));
    AF_CHECK(af_table_require(*table, columns, error));
    return ANNFEED_OK;
done:
    annfeed_table_free(*table);
    *table = NULL;
    return status;
}

static annfeed_status open_obs(const annfeed_file *file, size_t dataset, annfeed_selection columns,
                               af_dataframe **obs, annfeed_error *error)
{
    af_location location;
    AF_TRY(af_file_locate(file, dataset, &location, error));
    AF_TRY(af_dataframe_open(location.tree, location.root, "obs", columns, obs, error));
    return af_check_recorded_rows(file, location, "obs", (*obs)->row_count, error);
}

annfeed_status annfeed_file_open_obs(const annfeed_file *file, annfeed_selection columns,
                                     annfeed_table **table, annfeed_error *error)
{
    annfeed_status status = af_table_create(file->names.count, table, error);
    for (size_t i = 0; i < file->names.count && status == ANNFEED_OK; i++)
        status = open_obs(file, i, columns, &(*table)->frames[i], error);
    return finish(table, columns, status, error);
}

annfeed_status annfeed_dataset_open_row_names(const annfeed_dataset *dataset, annfeed_table **table,
                                              annfeed_error *error)
{
    *table = NULL;
    if (!dataset->tree)
        return ANNFEED_OK;
    annfeed_status status = af_table_create(1, table, error);
    if (status == ANNFEED_OK)
        status = af_dataset_open_obs(dataset, AF_NO_COLUMNS, (*table)->frames, error);
    return finish(table, AF_NO_COLUMNS, status, error);
}

annfeed_status annfeed_dataset_open_var(const annfeed_dataset *dataset, annfeed_table **table,
                                        annfeed_error *error)
{
    *table = NULL;
    if (!dataset->genes.var)
        return ANNFEED_OK;
    annfeed_status status = af_table_create(1, table, error);
    if (status == ANNFEED_OK)
        status = af_dataframe_open(dataset->tree, dataset->element.owner, dataset->element.var,
                                   AF_ALL_COLUMNS, (*table)->frames, error);
    return finish(table, AF_ALL_COLUMNS, status, error);
}
