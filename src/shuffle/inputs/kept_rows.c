#include "shuffle/inputs/kept_rows.h"

#include "base/sort.h"

annfeed_status af_kept_rows_create(int64_t stored, af_kept_rows *kept, annfeed_error *error)
{
    kept->word_count = stored / 64 + 1;
    AF_TRY(AF_NEW(kept->dropped, kept->word_count, error));
    return AF_NEW(kept->before, kept->word_count, error);
}

void af_kept_rows_number(af_kept_rows *kept)
{
    for (int64_t word = 1; word < kept->word_count; word++)
        kept->before[word] =
            kept->before[word - 1] + __builtin_popcountll(~kept->dropped[word - 1]);
}

int64_t af_kept_before(const af_kept_rows *kept, int64_t stored)
{
    if (!kept->dropped)
        return stored;
    uint64_t earlier = ((uint64_t)1 << stored % 64) - 1;
    return kept->before[stored / 64] + __builtin_popcountll(~kept->dropped[stored / 64] & earlier);
}

int64_t af_stored_row(const af_kept_rows *kept, int64_t number)
{
    if (!kept->dropped)
        return number;
    int64_t word = af_find_interval(kept->before, kept->word_count, number);
    uint64_t bits = ~kept->dropped[word];
    for (int64_t passed = kept->before[word]; passed < number; passed++)
        bits &= bits - 1;
    return word * 64 + __builtin_ctzll(bits);
}

int64_t af_take_kept(const af_kept_rows *kept, int64_t origin, const int64_t *rows, int64_t count,
                     int64_t *target)
{
    int64_t taken = 0;
    for (int64_t i = 0; i < count; i++) {
        if (af_is_kept(kept, origin + rows[i]))
            target[taken++] = rows[i];
    }
    return taken;
}

annfeed_status af_read_kept(af_reader *reader, const af_kept_rows *kept, const af_table_scan *scan,
                            size_t column, af_nullable_values *entries, annfeed_error *error)
{
    int64_t rows[AF_SCANNED_ROWS];
    int64_t count =
        af_take_kept(kept, scan->table->starts[scan->part], scan->rows, scan->count, rows);
    if (count == 0)
        return af_nullable_blank(entries, scan->table->columns[column].about.dtype, 0, error);
    return af_table_read_column(reader, scan->table, column, scan->part, rows, count, entries,
                                error);
}

void af_kept_rows_free(af_kept_rows *kept)
{
    free(kept->dropped);
    free(kept->before);
    *kept = (af_kept_rows){0};
}
