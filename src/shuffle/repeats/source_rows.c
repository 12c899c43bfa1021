#include "shuffle/repeats/source_rows.h"

typedef struct {
    af_parallel *parallel;
    int64_t rows;
    af_kept_rows untaken; /* by the first of the two */
    bool common;
    af_nullable_values labels;
} comparing;

static annfeed_status visit_block(comparing *work, const af_census *census, int32_t label,
                                  const af_table_scan *scan, bool is_first, annfeed_error *error)
{
    const af_shuffle_job *job = census->job;
    af_reader *reader = &af_parallel_leader(work->parallel)->reader;
    const af_column *column = af_census_labels(census, scan->part);
    int64_t numbers[AF_SCANNED_ROWS];
    AF_TRY(af_source_rows_read(reader, &job->join.notes, scan->part, scan->rows, scan->count,
                               numbers, error));
    if (column)
        AF_TRY(af_column_read_as(reader, column, scan->rows, scan->count, ANNFEED_STRING,
                                 &work->labels, error));
    annfeed_values labels = af_nullable_view(&work->labels);
    for (int64_t i = 0; i < scan->count; i++) {
        if (!af_is_kept(&job->inputs.kept, scan->table->starts[scan->part] + scan->rows[i]) ||
            (column && af_dictionary_find(&census->labels, af_item(&labels, i)) != label))
            continue;
        if (numbers[i] < 0 || numbers[i] >= work->rows)
            work->common = true;
        else if (is_first)
            af_drop_row(&work->untaken, numbers[i]);
        else
            work->common |= !af_is_kept(&work->untaken, numbers[i]);
    }
    return af_parallel_report(work->parallel, error);
}

static annfeed_status visit(comparing *work, const af_census *census, int32_t label, bool is_first,
                            annfeed_error *error)
{
    const af_input *input = census->input;
    af_table_scan scan = {census->job->join.tables[0], .part = input->first_part};
    while (!work->common && af_table_scan_next(&scan) &&
           scan.part < input->first_part + input->part_count)
        AF_TRY(visit_block(work, census, label, &scan, is_first, error));
    return ANNFEED_OK;
}

annfeed_status af_have_common_rows(const af_census *a, int32_t a_label, const af_census *b,
                                   int32_t b_label, int64_t rows, af_parallel *parallel,
                                   bool *common, annfeed_error *error)
{
    comparing work = {parallel, .rows = rows};
    annfeed_status status;
    AF_CHECK(af_kept_rows_create(rows, &work.untaken, error));
    AF_CHECK(visit(&work, a, a_label, true, error));
    AF_CHECK(visit(&work, b, b_label, false, error));
    *common = work.common;
done:
    af_kept_rows_free(&work.untaken);
    af_nullable_free(&work.labels);
    return status;
}
