#include "shuffle/repeats/source_rows.h"

typedef struct {
    af_reader *reader;
    const af_row_notes *notes;
    int64_t rows;
    int64_t first; /* of the origin at hand */
    bool is_second;
    af_kept_rows untaken; /* by the first of the two */
    bool common;
} comparing;

static annfeed_status visit(void *context, size_t part, const int64_t *rows, int64_t count,
                            annfeed_error *error)
{
    comparing *work = context;
    int64_t numbers[AF_SCANNED_ROWS];
    AF_TRY(af_source_rows_read(work->reader, work->notes, part, rows, count, numbers, error));
    for (int64_t i = 0; i < count; i++) {
        work->common |= numbers[i] < 0;
        if (numbers[i] < work->first || numbers[i] - work->first >= work->rows)
            continue;
        if (work->is_second)
            work->common |= !af_is_kept(&work->untaken, numbers[i] - work->first);
        else
            af_drop_row(&work->untaken, numbers[i] - work->first);
    }
    return ANNFEED_OK;
}

annfeed_status af_have_common_rows(const af_origins *origins, const af_row_notes *notes,
                                   af_file_rows a, af_file_rows b, int64_t rows, bool *common,
                                   annfeed_error *error)
{
    comparing work = {&af_parallel_leader(origins->parallel)->reader, notes, rows,
                      .first = a.first};
    annfeed_status status;
    AF_CHECK(af_kept_rows_create(rows, &work.untaken, error));
    AF_CHECK(af_origin_visit(origins, a.origin, visit, &work, error));
    work.first = b.first;
    work.is_second = true;
    AF_CHECK(af_origin_visit(origins, b.origin, visit, &work, error));
    *common = work.common;
done:
    af_kept_rows_free(&work.untaken);
    return status;
}
