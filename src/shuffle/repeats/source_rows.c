#include "shuffle/repeats/source_rows.h"

typedef struct {
    af_parallel *parallel;
    int64_t rows;
    af_kept_rows untaken; /* by the first of the two */
    bool common;
    af_nullable_values labels;
} comparing;

static annfeed_status visit_block(comparing *work, af_file_rows own, const af_table_scan *scan,
                                  bool is_first, annfeed_error *error)
{
    const af_census *census = own.census;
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
            (column && af_dictionary_find(&census->labels, af_item(&labels, i)) != own.label))
            continue;
        work->common |= numbers[i] < 0;
        if (numbers[i] < own.first || numbers[i] - own.first >= work->rows)
            continue;
        if (is_first)
            af_drop_row(&work->untaken, numbers[i] - own.first);
        else
            work->common |= !af_is_kept(&work->untaken, numbers[i] - own.first);
    }
    return af_parallel_report(work->parallel, error);
}

static annfeed_status visit(comparing *work, af_file_rows own, bool is_first, annfeed_error *error)
{
    const af_input *input = own.census->input;
    af_table_scan scan = {own.census->job->join.tables[0], .part = input->first_part};
    while (!work->common && af_table_scan_next(&scan) &&
           scan.part < input->first_part + input->part_count)
        AF_TRY(visit_block(work, own, &scan, is_first, error));
    return ANNFEED_OK;
}

annfeed_status af_have_common_rows(af_file_rows a, af_file_rows b, int64_t rows,
                                   af_parallel *parallel, bool *common, annfeed_error *error)
{
    comparing work = {parallel, .rows = rows};
    annfeed_status status;
    AF_CHECK(af_kept_rows_create(rows, &work.untaken, error));
    AF_CHECK(visit(&work, a, true, error));
    AF_CHECK(visit(&work, b, false, error));
    *common = work.common;
done:
    af_kept_rows_free(&work.untaken);
    af_nullable_free(&work.labels);
    return status;
}
