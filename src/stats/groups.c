/* The groups of a study's rows, and how many of each measured each gene. */
#include <inttypes.h>

#include "stats/study.h"

enum {
    BLOCK_ROWS = 1 << 16,
    BYTES_PER_RESULT = 300, /* about the most that any statistic holds for a group and gene */
};

/* The rows that share a group and a set of measured genes. */
typedef struct {
    int64_t set;
    int64_t key;
    int64_t rows;
} row_kind;

typedef struct {
    af_dictionary seen;
    af_buffer kinds;
    int64_t *rows;
    int64_t *keys;
} census;

static size_t column_count(const af_study *study)
{
    return study->source->codes ? annfeed_table_column_count(study->source->codes) : 0;
}

static int64_t radix(const af_study *study, size_t column)
{
    return af_max(annfeed_table_column(study->source->codes, column)->categories.length, 1);
}

static int64_t with_digit(int64_t key, int64_t base, int64_t code)
{
    return key < 0 || code < 0 ? -1 : key * base + code;
}

static annfeed_status check_keys_fit(const af_study *study, annfeed_error *error)
{
    double combinations = 1;
    for (size_t column = 0; column < column_count(study); column++)
        combinations *= (double)radix(study, column);
    if (combinations < 0x1p62)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "the columns have too many values between them; group by fewer");
}

static annfeed_status read_keys(const af_study *study, const int64_t *rows, int64_t count,
                                int64_t *keys, annfeed_error *error)
{
    memset(keys, 0, (size_t)count * sizeof *keys);
    if (column_count(study) == 0)
        return ANNFEED_OK;
    annfeed_frame *frame;
    AF_TRY(annfeed_table_read(study->source->codes, rows[0], rows[count - 1] - rows[0] + 1, &frame,
                              error));
    for (size_t column = 0; column < column_count(study); column++) {
        const int32_t *codes = annfeed_frame_column(frame, column).data;
        for (int64_t i = 0, base = radix(study, column); i < count; i++)
            keys[i] = with_digit(keys[i], base, codes[rows[i] - rows[0]]);
    }
    annfeed_frame_free(frame);
    return ANNFEED_OK;
}

static annfeed_status count_block(af_study *study, census *found, int64_t count,
                                  annfeed_error *error)
{
    AF_TRY(read_keys(study, found->rows, count, found->keys, error));
    AF_TRY(af_study_read_sets(study, found->rows, count, error));
    row_kind *last = NULL;
    for (int64_t i = 0; i < count; i++) {
        row_kind kind = {((const int32_t *)study->numbers.data)[i], found->keys[i], 0};
        if (kind.key < 0)
            continue;
        if (!last || last->set != kind.set || last->key != kind.key) {
            int32_t number;
            AF_TRY(af_dictionary_add(&found->seen, (af_bytes){(const uint8_t *)&kind, sizeof kind},
                                     &number, error));
            if ((size_t)number == found->kinds.size / sizeof kind)
                AF_TRY(af_buffer_append(&found->kinds, &kind, sizeof kind, error));
            last = (row_kind *)found->kinds.data + number;
        }
        last->rows++;
    }
    return ANNFEED_OK;
}

/* Of two int64, or of what begins with one. */
static int compare_numbers(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

static int64_t group_of(const af_study *study, int64_t key)
{
    const int64_t *keys = (const int64_t *)study->keys.data;
    const int64_t *found =
        bsearch(&key, keys, (size_t)study->group_count, sizeof key, compare_numbers);
    return found ? found - keys : -1;
}

static annfeed_status settle_keys(af_study *study, const row_kind *kinds, size_t count,
                                  annfeed_error *error)
{
    if (count == 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: no row is left to count; choose some that have a value in every "
                       "column that makes the groups",
                       study->source->x.parts[0].matrix->label);
    for (size_t i = 0; i < count; i++)
        AF_TRY(af_buffer_append(&study->keys, &kinds[i].key, sizeof(int64_t), error));
    int64_t *keys = (int64_t *)study->keys.data;
    qsort(keys, count, sizeof *keys, compare_numbers);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || keys[i] != keys[study->group_count - 1])
            keys[study->group_count++] = keys[i];
    }
    study->keys.size = (size_t)study->group_count * sizeof *keys;
    double bytes = (double)study->group_count * (double)study->genes * BYTES_PER_RESULT;
    if (bytes > (double)annfeed_memory_limit())
        return af_fail(error, ANNFEED_ERROR_MEMORY,
                       "%" PRId64 " groups of %" PRId64 " genes would take %.0f MB, which is more "
                       "than this process may use; take fewer genes or groups at a time",
                       study->group_count, study->genes, bytes / 1e6);
    return ANNFEED_OK;
}

static annfeed_status add_measured(af_study *study, row_kind *kinds, size_t count,
                                   annfeed_error *error)
{
    AF_TRY(AF_NEW(study->n_measured, study->group_count * study->genes, error));
    if (count == 0)
        return ANNFEED_OK;
    qsort(kinds, count, sizeof *kinds, compare_numbers); /* so each set is worked out once */
    for (const row_kind *kind = kinds; kind < kinds + count; kind++) {
        const uint8_t *has;
        AF_TRY(
            af_measured_genes(&study->reader, &study->measured, (int32_t)kind->set, &has, error));
        int64_t *totals = study->n_measured + group_of(study, kind->key) * study->genes;
        for (int64_t gene = 0; gene < study->genes; gene++)
            totals[gene] += has[gene] ? kind->rows : 0;
    }
    return ANNFEED_OK;
}

annfeed_status af_find_groups(af_study *study, annfeed_error *error)
{
    AF_TRY(check_keys_fit(study, error));
    census found = {.seen.keys = AF_STRINGS};
    annfeed_status status;
    AF_CHECK(AF_NEW(found.rows, BLOCK_ROWS, error));
    AF_CHECK(AF_NEW(found.keys, BLOCK_ROWS, error));
    for (int64_t next = 0; next < study->end_row;) {
        AF_CHECK(af_study_report(study, "grouping", next, 0, error));
        int64_t end = af_min(next + BLOCK_ROWS, study->end_row);
        int64_t count = af_study_list(study, &next, end, BLOCK_ROWS, found.rows);
        if (count > 0)
            AF_CHECK(count_block(study, &found, count, error));
    }
    row_kind *kinds = (row_kind *)found.kinds.data;
    AF_CHECK(settle_keys(study, kinds, found.kinds.size / sizeof *kinds, error));
    status = add_measured(study, kinds, found.kinds.size / sizeof *kinds, error);
done:
    af_dictionary_free(&found.seen);
    af_buffer_free(&found.kinds);
    free(found.rows);
    free(found.keys);
    return status;
}

int64_t af_group_of_row(const af_study *study, const af_annotations *window, int64_t position)
{
    if (study->group_count == 0)
        return 0;
    int64_t key = 0;
    for (size_t column = 0; column < window->code_columns; column++)
        key = with_digit(key, radix(study, column),
                         window->codes[(int64_t)column * window->row_count + position]);
    return group_of(study, key);
}

annfeed_status af_list_groups(const af_study *study, annfeed_statistics *statistics,
                              annfeed_error *error)
{
    size_t count = (size_t)study->group_count;
    AF_TRY(AF_NEW(statistics->group_codes, count * column_count(study), error));
    statistics->group_count = study->group_count;
    for (size_t group = 0; group < count; group++) {
        int64_t key = ((const int64_t *)study->keys.data)[group];
        for (size_t column = column_count(study); column-- > 0; key /= radix(study, column))
            statistics->group_codes[column * count + group] = key % radix(study, column);
    }
    return ANNFEED_OK;
}
