#include "stats/statistics.h"

annfeed_status af_statistics_add(annfeed_statistics *statistics, const char *name,
                                 annfeed_dtype dtype, void *data, annfeed_error *error)
{
    AF_TRY(af_names_add(&statistics->names, name, error));
    uint8_t *memory;
    AF_TRY(AF_NEW(memory, (size_t)statistics->row_count * annfeed_dtype_size(dtype), error));
    annfeed_values column = {dtype, statistics->row_count, .data = memory};
    annfeed_status status = af_buffer_append(&statistics->columns, &column, sizeof column, error);
    if (status == ANNFEED_OK)
        memcpy(data, (const void *)&memory, sizeof memory);
    else
        free(memory);
    return status;
}

annfeed_status af_statistics_finish(annfeed_status status, annfeed_statistics **statistics)
{
    if (status != ANNFEED_OK) {
        annfeed_statistics_free(*statistics);
        *statistics = NULL;
    }
    return status;
}

size_t annfeed_statistics_column_count(const annfeed_statistics *statistics)
{
    return statistics->columns.size / sizeof(annfeed_values);
}

const char *annfeed_statistics_name(const annfeed_statistics *statistics, size_t column)
{
    return statistics->names.items[column];
}

annfeed_values annfeed_statistics_column(const annfeed_statistics *statistics, size_t column)
{
    return ((const annfeed_values *)statistics->columns.data)[column];
}

annfeed_values annfeed_statistics_groups(const annfeed_statistics *statistics, size_t column)
{
    int64_t count = statistics->group_count;
    return (annfeed_values){ANNFEED_INT64, count,
                            .data =
                                count ? statistics->group_codes + column * (size_t)count : NULL};
}

void annfeed_statistics_free(annfeed_statistics *statistics)
{
    if (!statistics)
        return;
    for (size_t i = 0; i < annfeed_statistics_column_count(statistics); i++)
        free((void *)annfeed_statistics_column(statistics, i).data);
    af_buffer_free(&statistics->columns);
    af_names_free(&statistics->names);
    free(statistics->group_codes);
    free(statistics);
}
