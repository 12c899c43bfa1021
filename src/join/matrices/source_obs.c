#include "join/matrices/source.h"

static annfeed_status join_obs(annfeed_source *source, annfeed_error *error)
{
    for (size_t i = 0; i < source->dataset_count; i++) {
        af_dataframe *obs = source->datasets[i]->obs;
        if (!obs || obs->codes_only)
            continue;
        if (!source->obs)
            AF_TRY(af_table_create(source->dataset_count, &source->obs, error));
        source->obs->frames[i] = af_dataframe_retain(obs);
    }
    if (!source->obs)
        return ANNFEED_OK;
    for (size_t i = 0; i < source->dataset_count; i++) {
        if (!source->obs->frames[i])
            return af_fail(error, ANNFEED_ERROR_MISMATCH,
                           "%s: it has no obs, but other datasets do; give obs for all or none",
                           source->datasets[i]->matrix.label);
    }
    AF_TRY(af_table_join(source->obs, source->starts, AF_ALL_COLUMNS, &source->warnings, error));
    for (size_t i = 0; i < source->dataset_count; i++)
        AF_TRY(af_table_require(source->obs, af_only(&source->datasets[i]->wanted_obs), error));
    return ANNFEED_OK;
}

annfeed_status af_source_join_obs(annfeed_source *source, annfeed_selection codes,
                                  annfeed_error *error)
{
    AF_TRY(join_obs(source, error));
    size_t opened = 0;
    for (size_t i = 0; codes.count > 0 && i < source->dataset_count; i++) {
        const annfeed_dataset *dataset = source->datasets[i];
        if (!dataset->tree && !dataset->obs)
            continue;
        if (opened++ == 0)
            AF_TRY(af_table_create(source->dataset_count, &source->codes, error));
        AF_TRY(af_dataset_open_obs(dataset, codes, &source->codes->frames[i], error));
    }
    if (opened > 0)
        AF_TRY(af_table_join(source->codes, source->starts, codes, &source->warnings, error));
    return opened == source->dataset_count ? af_table_require(source->codes, codes, error)
                                           : ANNFEED_OK;
}

annfeed_status annfeed_dataset_set_obs(annfeed_dataset *dataset, const annfeed_obs *obs,
                                       annfeed_error *error)
{
    if (dataset->tree)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "%s: it has an obs of its own",
                       dataset->matrix.label);
    af_dataframe *frame;
    annfeed_status status =
        af_dataframe_in_memory(obs, dataset->matrix.about.shape[0], &frame, error);
    af_dataframe_release(status == ANNFEED_OK ? dataset->obs : frame);
    if (status == ANNFEED_OK)
        dataset->obs = frame;
    return status;
}

annfeed_status annfeed_dataset_has_column(const annfeed_dataset *dataset, const char *name,
                                          bool *has, annfeed_error *error)
{
    af_dataframe *frame = af_dataframe_retain(dataset->obs);
    annfeed_status status =
        frame ? ANNFEED_OK : af_dataset_open_obs(dataset, AF_NO_COLUMNS, &frame, error);
    *has = frame && af_names_find(&frame->available, name) >= 0;
    af_dataframe_release(frame);
    return status;
}
