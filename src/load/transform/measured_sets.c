#include "load/transform/measured_sets.h"

enum {
    BLOCK_ROWS = 1024
};

static annfeed_status pack_sets(af_reader *reader, af_measured_sets *sets, annfeed_error *error)
{
    af_measured *found = &sets->found;
    size_t count = (size_t)af_measured_set_count(found);
    sets->set_bytes = (size_t)af_divide_up(found->x->x.about.shape[1], 8);
    AF_TRY(AF_NEW(sets->bits, count * sets->set_bytes, error));
    bool lacks_any = false;
    for (size_t number = 0; number < count; number++) {
        af_buffer *genes = &found->joined;
        AF_TRY(af_measured_make_set(reader, found, (int32_t)number, &found->own, genes, error));
        uint8_t *bits = sets->bits + number * sets->set_bytes;
        for (size_t gene = 0; gene < genes->size; gene++) {
            bits[gene / 8] |= (uint8_t)(genes->data[gene] << gene % 8);
            lacks_any |= !genes->data[gene];
        }
    }
    if (!lacks_any)
        af_measured_sets_free(sets);
    return ANNFEED_OK;
}

annfeed_status af_measured_sets_open(const annfeed_source *source, af_measured_sets *sets,
                                     annfeed_error *error)
{
    af_reader reader = {0};
    annfeed_status status;
    AF_CHECK(af_measured_find(source, &reader, &sets->found, error));
    AF_CHECK(af_measured_assume_all(&reader, &sets->found, error));
    status = pack_sets(&reader, sets, error);
done:
    af_reader_free(&reader);
    return status;
}

void af_measured_sets_free(af_measured_sets *sets)
{
    af_measured_free(&sets->found);
    free(sets->bits);
    *sets = (af_measured_sets){0};
}

annfeed_status af_measured_sets_read(af_reader *reader, const af_measured_sets *sets,
                                     const af_row_request *request, annfeed_error *error)
{
    for (int64_t first = 0; sets->bits && first < request->count; first += BLOCK_ROWS) {
        int32_t numbers[BLOCK_ROWS];
        int64_t count = af_min(BLOCK_ROWS, request->count - first);
        AF_TRY(af_measured_read(reader, &sets->found, request->part, request->rows + first, count,
                                numbers, error));
        for (int64_t i = 0; i < count; i++)
            request->slots[first + i].gene_set = numbers[i];
    }
    return ANNFEED_OK;
}
