#include "shuffle/inputs/text_rows.h"

#include "array/gather.h"
#include "base/sort.h"

enum {
    NAMES_PER_READ = 4096,
    BYTES_PER_READ = 512 * AF_KIB,
};

annfeed_status af_fit_text_rows(af_reader *reader, const annfeed_table *table, size_t column,
                                size_t part, int64_t first, int64_t *count, int64_t *room,
                                annfeed_error *error)
{
    const af_column *stored = table->columns[column].parts[part].column;
    if (!stored || stored->origin != AF_COLUMN_STORED || stored->values->dtype != ANNFEED_STRING)
        return ANNFEED_OK;
    return af_fit_strings(reader, stored->values, first, count, room, error);
}

annfeed_status af_read_some_names(af_reader *reader, const annfeed_table *table, size_t part,
                                  int64_t first, int64_t most, af_nullable_values *names,
                                  annfeed_error *error)
{
    int64_t rows[NAMES_PER_READ];
    int64_t count = af_min(most, NAMES_PER_READ);
    int64_t room = BYTES_PER_READ;
    AF_TRY(af_fit_text_rows(reader, table, table->names.count, part, first, &count, &room, error));
    af_count_from(first, count, rows);
    return af_table_read_column(reader, table, table->names.count, part, rows, count, names, error);
}
