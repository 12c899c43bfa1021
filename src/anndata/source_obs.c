#include "anndata/source_obs.h"

static annfeed_status join_obs(annfeed_source *source, annfeed_error *error)
{
    size_t count = source->dataset_count;
    af_dataframe **frames;
    AF_TRY(AF_NEW(frames, count, error));
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        frames[i] = source->datasets[i]->obs;
        any |= frames[i] != NULL;
    }
    annfeed_status status =
        any ? af_table_create(frames, source->starts, count, &source->warnings, &source->obs, error)
            : ANNFEED_OK;
    for (size_t i = 0; any && i < count && status == ANNFEED_OK; i++) {
        const af_names *wanted = &source->datasets[i]->wanted_obs;
        annfeed_selection columns = {true, (const char *const *)wanted->items, wanted->count};
        status = af_table_require(source->obs, columns, error);
    }
    free(frames);
    return status;
}

static annfeed_status open_codes(const annfeed_dataset *dataset, annfeed_selection columns,
                                 af_dataframe **frame, annfeed_error *error)
{
    AF_TRY(af_dataframe_open(dataset->tree, dataset->element.owner, "obs", columns, frame, error));
    return af_dataframe_check_rows(*frame, dataset->element.path, dataset->matrix.about.shape[0],
                                   error);
}

static annfeed_status join_codes(annfeed_source *source, annfeed_selection columns,
                                 annfeed_error *error)
{
    size_t count = source->dataset_count;
    af_dataframe **frames;
    AF_TRY(AF_NEW(frames, count, error));
    annfeed_status status = ANNFEED_OK;
    size_t opened = 0;
    for (size_t i = 0; i < count; i++) {
        if (source->datasets[i]->tree)
            AF_CHECK(open_codes(source->datasets[i], columns, &frames[i], error));
        opened += frames[i] != NULL;
    }
    if (opened > 0) {
        AF_CHECK(af_table_create(frames, source->starts, count, &source->warnings, &source->codes,
                                 error));
        if (opened == count) /* else the caller may hold the column for another dataset */
            AF_CHECK(af_table_require(source->codes, columns, error));
        AF_CHECK(af_table_categorise(source->codes, error));
    }
done:
    for (size_t i = 0; i < count; i++)
        af_dataframe_release(frames[i]);
    free(frames);
    return status;
}

annfeed_status af_source_join_obs(annfeed_source *source, annfeed_selection codes,
                                  annfeed_error *error)
{
    AF_TRY(join_obs(source, error));
    codes.only = true;
    return codes.count ? join_codes(source, codes, error) : ANNFEED_OK;
}
