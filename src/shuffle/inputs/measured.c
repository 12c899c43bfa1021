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

annfeed_status af_measured_write(const af_measured *measured, af_destination to, af_names *nodes,
                                 annfeed_error *error)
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
    AF_CHECK(af_names_add(nodes, AF_MEASURED, error));
    AF_CHECK(af_array_writer_open(to.folder, AF_MEASURED, &format, &writer, error));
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
