#include "join/matrices/source_obs.h"

static annfeed_status join_obs(annfeed_source *source, annfeed_error *error)
{
    size_t count = source->dataset_count;
    af_dataframe **frames;
    AF_TRY(AF_NEW(frames, count, error));
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        af_dataframe *obs = source->datasets[i]->obs;
        frames[i] = obs && !obs->codes_only ? obs : NULL;
        any |= frames[i] != NULL;
    }
    annfeed_status status =
        any ? af_table_create(frames, source->starts, count, &source->warnings, &source->obs, error)
            : ANNFEED_OK;
    for (size_t i = 0; any && i < count && status == ANNFEED_OK; i++) {
        status = af_table_require(source->obs, af_only(&source->datasets[i]->wanted_obs), error);
    }
    free(frames);
    return status;
}

static annfeed_status open_codes(const annfeed_dataset *dataset, annfeed_selection columns,
                                 af_dataframe **frame, annfeed_error *error)
{
    if (!dataset->tree) {
        *frame = af_dataframe_retain(dataset->obs);
        return ANNFEED_OK;
    }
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
        AF_CHECK(open_codes(source->datasets[i], columns, &frames[i], error));
        opened += frames[i] != NULL;
    }
    if (opened > 0)
        AF_CHECK(af_table_create_codes(frames, source->starts, count, columns, &source->warnings,
                                       &source->codes, error));
    if (opened == count)
        AF_CHECK(af_table_require(source->codes, columns, error));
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

annfeed_status annfeed_dataset_set_obs(annfeed_dataset *dataset, const annfeed_obs *obs,
                                       annfeed_error *error)
{
    if (dataset->tree)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "%s: it has an obs of its own",
                       dataset->matrix.label);
    af_dataframe *frame;
    AF_TRY(af_dataframe_in_memory(obs, dataset->matrix.about.shape[0], &frame, error));
    af_dataframe_release(dataset->obs);
    dataset->obs = frame;
    return ANNFEED_OK;
}

annfeed_status annfeed_dataset_has_column(const annfeed_dataset *dataset, const char *name,
                                          bool *has, annfeed_error *error)
{
    af_dataframe *frame = af_dataframe_retain(dataset->obs);
    annfeed_status status = frame ? ANNFEED_OK : open_codes(dataset, AF_NO_COLUMNS, &frame, error);
    *has = frame && af_names_find(&frame->available, name) >= 0;
    af_dataframe_release(frame);
    return status;
}
