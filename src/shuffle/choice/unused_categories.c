#include "shuffle/choice/choice.h"

typedef struct {
    const af_inputs *inputs;
    annfeed_table *obs;
    af_parallel *parallel;
} surveying;

/* Returns how many of the categories were not marked before. */
static int64_t mark(const int32_t *codes, int64_t count, bool *used)
{
    int64_t fresh = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t code = codes ? codes[i] : i;
        if (code >= 0 && !used[code]) {
            used[code] = true;
            fresh++;
        }
    }
    return fresh;
}

/* Stops reading once every category has been met. */
static annfeed_status drop_in_column(void *context, int64_t number, af_thread_tools *tools,
                                     annfeed_error *error)
{
    const surveying *work = context;
    af_table_column *column = &work->obs->columns[number];
    if (column->about.kind != ANNFEED_COLUMN_CATEGORICAL)
        return ANNFEED_OK;
    int64_t unused = column->about.categories.length;
    bool *used;
    AF_TRY(AF_NEW(used, unused, error));
    for (const af_column_part *part = column->parts;
         part < column->parts + work->inputs->base_parts; part++)
        unused -= part->column ? mark(part->codes, part->column->categories.length, used) : 0;
    af_nullable_values codes = {0};
    annfeed_status status = ANNFEED_OK;
    for (af_table_scan scan = {.table = work->obs}; unused > 0 && af_table_scan_next(&scan);) {
        AF_CHECK(af_parallel_check(work->parallel, error));
        AF_CHECK(af_read_kept(&tools->reader, &work->inputs->kept, &scan, (size_t)number, &codes,
                              error));
        unused -= mark((const int32_t *)codes.values.data.data, codes.values.length, used);
    }
    if (unused > 0)
        status = af_categories_keep_only(column, used, error);
done:
    af_nullable_free(&codes);
    free(used);
    return status;
}

annfeed_status af_drop_unused_categories(const af_inputs *inputs, annfeed_table *obs,
                                         af_parallel *parallel, annfeed_error *error)
{
    return af_parallel_run(parallel, (int64_t)obs->names.count, drop_in_column,
                           &(surveying){inputs, obs, parallel}, error);
}
