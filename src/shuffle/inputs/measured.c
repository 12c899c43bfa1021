#include "shuffle/inputs/measured.h"

annfeed_status af_measured_plan(const af_inputs *inputs, const annfeed_source *x, af_reader *reader,
                                af_measured *measured, annfeed_error *error)
{
    AF_TRY(af_measured_find(x, reader, measured, error));
    /* Whatever old rows may have measured, it was not the genes that an append adds. */
    for (size_t part = 0; part < inputs->base_parts; part++) {
        const af_part_sets *sets = &measured->parts[part];
        const af_gene_map *genes = x->x.parts[part].genes;
        if (genes && genes->kept < x->gene_names.length &&
            (sets->number_count != 1 || sets->stored.of_row)) {
            AF_TRY(af_measured_assume(reader, measured, part, error));
            measured->varies = true;
        }
    }
    return ANNFEED_OK;
}

/* Sets `is_used` for each set of genes that a kept row has. Its place -1 is for unknown ones. */
static annfeed_status find_used_sets(const af_inputs *inputs, af_reader *reader,
                                     const af_measured *measured, bool *is_used,
                                     annfeed_error *error)
{
    for (size_t part = 0; part < inputs->part_count; part++) {
        int64_t end = inputs->starts[part + 1];
        for (int64_t first = inputs->starts[part]; first < end; first += AF_SCANNED_ROWS) {
            int64_t rows[AF_SCANNED_ROWS], count = af_min(AF_SCANNED_ROWS, end - first);
            int32_t numbers[AF_SCANNED_ROWS];
            af_list_stored_rows(inputs, part, first, count, rows);
            AF_TRY(af_measured_read(reader, measured, part, rows, count, numbers, error));
            for (int64_t i = 0; i < count; i++)
                is_used[numbers[i]] = true;
        }
    }
    return ANNFEED_OK;
}

annfeed_status af_measured_widen_shared(const af_inputs *inputs, af_reader *reader,
                                        af_measured *measured, af_values *shared,
                                        annfeed_error *error)
{
    if (shared->length == 0)
        return ANNFEED_OK;
    int32_t sets = af_measured_set_count(measured), *ranks = (int32_t *)shared->data.data;
    bool *is_used = NULL, *is_lacked = NULL;
    annfeed_status status;
    AF_CHECK(AF_NEW(is_used, sets + 1, error));
    AF_CHECK(AF_NEW(is_lacked, shared->length, error));
    AF_CHECK(find_used_sets(inputs, reader, measured, is_used + 1, error));
    for (int32_t set = 0; set < sets; set++) {
        if (!is_used[set + 1])
            continue;
        AF_CHECK(
            af_measured_make_set(reader, measured, set, &measured->own, &measured->joined, error));
        if (af_is_empty_set(&measured->joined))
            continue;
        for (int64_t gene = 0; gene < shared->length; gene++)
            is_lacked[gene] |= !measured->joined.data[gene];
    }
    int32_t next = 0;
    for (int64_t gene = 0; gene < shared->length; gene++)
        next += ranks[gene] >= 0;
    for (int64_t gene = 0; !is_used[0] && gene < shared->length; gene++) {
        if (ranks[gene] < 0 && !is_lacked[gene])
            ranks[gene] = next++;
    }
done:
    free(is_used);
    free(is_lacked);
    return status;
}

annfeed_status af_measured_write(const af_measured *measured, const char *matrix, af_destination to,
                                 af_names *nodes, annfeed_error *error)
{
    int32_t count = af_measured_set_count(measured);
    if (count == 0)
        return ANNFEED_OK;
    af_array_format format = af_column_format(ANNFEED_BOOL, count);
    format.ndim = 2;
    format.shape[1] = measured->x->gene_names.length;
    format.shard_chunks = format.chunk_rows;
    format.chunk_rows = 1;
    af_reader reader = {0};
    af_buffer own = {0}, genes = {0};
    af_array_writer *writer = NULL;
    annfeed_status status;
    AF_CHECK(af_names_adopt(nodes, af_gene_sets_path(matrix, AF_MEASURED), error));
    AF_CHECK(
        af_array_writer_open(to.folder, nodes->items[nodes->count - 1], &format, &writer, error));
    for (int32_t i = 0; i < count; i++) {
        AF_CHECK(af_measured_make_set(&reader, measured, i, &own, &genes, error));
        annfeed_values set = {ANNFEED_BOOL, format.shape[1], .data = genes.data};
        AF_CHECK(af_array_writer_put(writer, to.encoder, i, &set, error));
    }
    status = af_finish_array(to, writer, ANNFEED_BOOL, count, error);
done:
    af_array_writer_free(writer);
    af_reader_free(&reader);
    af_buffer_free(&own);
    af_buffer_free(&genes);
    return status;
}
