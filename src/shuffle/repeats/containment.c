#include "shuffle/repeats/containment.h"

#include "shuffle/plan/gene_blocks.h"
#include "shuffle/repeats/row_hash.h"

enum {
    MOST_SOUGHT_ROWS = 1 << 16, /* if so many are all found, the rest cannot make up for it */
    READ_ITEMS = 1 << 16,
    LEAST_ROW_VALUES = 2, /* of a row that is evidence */
    LEAST_EVIDENCE = 16   /* values in such rows */
};

typedef struct {
    uint64_t hash;
    int64_t values;
} row_summary;

typedef struct {
    int64_t values;
    int64_t matches;
} sought_row;

typedef struct {
    const af_joined *join;
    af_thread_tools *tools;
    size_t matrices;
    bool *is_set_seen;
    uint8_t *is_lacked; /* for each gene, by any row of the two; NULL unless sets are compared */
    bool has_cut_values;
    bool is_outer; /* the origin at hand */
    uint64_t sums[2];
    af_dictionary hashes;
    af_buffer sought; /* sought_row, for each of those */
    af_row_slot slots[AF_SCANNED_ROWS];
    row_summary rows[AF_SCANNED_ROWS];
} comparing;

static annfeed_status note_lacked_genes(void *context, size_t part, const int64_t *rows,
                                        int64_t count, annfeed_error *error)
{
    comparing *work = context;
    const af_measured *measured = &work->join->notes.measured;
    af_reader *reader = &work->tools->reader;
    af_buffer *genes = &work->tools->buffers[0];
    int32_t sets[AF_SCANNED_ROWS];
    AF_TRY(af_measured_read(reader, measured, part, rows, count, sets, error));
    for (int64_t i = 0; i < count; i++) {
        if (sets[i] < 0 || work->is_set_seen[sets[i]])
            continue;
        work->is_set_seen[sets[i]] = true;
        AF_TRY(af_measured_make_set(reader, measured, sets[i], &work->tools->buffers[1], genes,
                                    error));
        if (af_is_empty_set(genes))
            continue;
        for (size_t gene = 0; gene < genes->size; gene++)
            work->is_lacked[gene] |= !genes->data[gene];
    }
    return ANNFEED_OK;
}

static void add_values(comparing *work, size_t matrix, const af_row_slot *slot, row_summary *row)
{
    annfeed_dtype dtype = work->join->matrices[matrix].stack->about.dtype;
    double *values = (double *)work->tools->buffers[2].data;
    af_cast(slot->values, dtype, values, ANNFEED_FLOAT64, slot->length);
    for (int64_t i = 0; i < slot->length; i++) {
        int64_t column = slot->indices ? ((const int64_t *)slot->indices)[i] : i;
        uint64_t hash = af_value_hash(matrix, column, values[i]);
        if (work->is_lacked && work->is_lacked[column]) {
            work->has_cut_values |= hash != 0;
            continue;
        }
        row->hash += hash;
        row->values += hash != 0;
    }
}

/* The request is measured, and has that many items. */
static annfeed_status add_request(comparing *work, size_t matrix, const af_row_request *request,
                                  int64_t items, annfeed_error *error)
{
    const af_stack *stack = work->join->matrices[matrix].stack;
    af_buffer *buffers = work->tools->buffers;
    size_t size = annfeed_dtype_size(stack->about.dtype);
    AF_TRY(af_buffer_resize_items(&buffers[0], items + 1, size, error));
    AF_TRY(af_buffer_resize_items(&buffers[1], items + 1, sizeof(int64_t), error));
    AF_TRY(af_buffer_resize_items(&buffers[2], items + 1, sizeof(double), error));
    for (int64_t i = 0, at = 0; i < request->count; at += request->slots[i++].length) {
        request->slots[i].values = buffers[0].data + (size_t)at * size;
        request->slots[i].indices =
            stack->about.layout == ANNFEED_DENSE ? NULL : (int64_t *)buffers[1].data + at;
    }
    af_row_format format = {.index_dtype = ANNFEED_INT64, .canonical = true};
    AF_TRY(af_stack_read(&work->tools->reader, stack, request, format, error));
    for (const af_row_slot *slot = request->slots; slot < request->slots + request->count; slot++)
        add_values(work, matrix, slot, &work->rows[slot - work->slots]);
    return ANNFEED_OK;
}

static annfeed_status add_matrix(comparing *work, size_t matrix, af_row_request all,
                                 annfeed_error *error)
{
    AF_TRY(af_stack_measure(&work->tools->reader, work->join->matrices[matrix].stack, &all, error));
    for (int64_t first = 0, end = 0; first < all.count; first = end) {
        int64_t items = 0;
        while (end < all.count && items < READ_ITEMS)
            items += all.slots[end++].length;
        af_row_request some = {all.part, all.rows + first, end - first, all.slots + first, NULL};
        AF_TRY(add_request(work, matrix, &some, items, error));
    }
    return ANNFEED_OK;
}

static annfeed_status note_row(comparing *work, row_summary row, annfeed_error *error)
{
    work->sums[work->is_outer] += row.hash;
    int32_t number = af_dictionary_find(&work->hashes, AF_BYTES_OF(row.hash));
    if (work->is_outer && number >= 0)
        ((sought_row *)work->sought.data)[number].matches++;
    if (work->is_outer || number >= 0 || row.values == 0 ||
        work->hashes.keys.length == MOST_SOUGHT_ROWS)
        return ANNFEED_OK;
    AF_TRY(af_dictionary_add(&work->hashes, AF_BYTES_OF(row.hash), NULL, error));
    return af_buffer_append(&work->sought, &(sought_row){row.values, 0}, sizeof(sought_row), error);
}

static annfeed_status hash_rows(void *context, size_t part, const int64_t *rows, int64_t count,
                                annfeed_error *error)
{
    comparing *work = context;
    memset(work->rows, 0, (size_t)count * sizeof *work->rows);
    for (size_t matrix = 0; matrix < work->matrices; matrix++)
        AF_TRY(add_matrix(work, matrix, (af_row_request){part, rows, count, work->slots, NULL},
                          error));
    for (int64_t i = 0; i < count; i++)
        AF_TRY(note_row(work, work->rows[i], error));
    return ANNFEED_OK;
}

static bool is_proven(const comparing *work, const af_origin *inner, const af_origin *outer)
{
    const sought_row *rows = (const sought_row *)work->sought.data;
    int64_t count = work->hashes.keys.length, telling = 0, evidence = 0;
    for (int64_t i = 0; i < count; i++) {
        if (rows[i].matches == 0)
            return false;
        bool tells = af_is_telling(outer, rows[i].matches);
        telling += tells;
        evidence += tells && rows[i].values >= LEAST_ROW_VALUES ? rows[i].values : 0;
    }
    bool is_same = count > 0 && inner->rows == outer->rows && work->sums[0] == work->sums[1] &&
                   !work->has_cut_values;
    return is_same || (2 * telling >= count && evidence >= LEAST_EVIDENCE);
}

static bool is_by_column(const comparing *work, const af_input *input)
{
    for (size_t i = 0; i < work->matrices * input->part_count; i++) {
        const af_stack *stack = work->join->matrices[i / input->part_count].stack;
        if (stack->parts[input->first_part + i % input->part_count].matrix->about.layout ==
            ANNFEED_CSC)
            return true;
    }
    return false;
}

static annfeed_status compare(comparing *work, const af_origins *origins, af_origin_pair pair,
                              bool *within, annfeed_error *error)
{
    const af_origin *inner = af_origin_at(origins, pair.inner);
    const af_origin *outer = af_origin_at(origins, pair.outer);
    const af_measured *measured = &work->join->notes.measured;
    if (is_by_column(work, inner->input) || is_by_column(work, outer->input))
        return ANNFEED_OK;
    if (af_compares_gene_sets(work->join)) {
        AF_TRY(AF_NEW(work->is_set_seen, af_measured_set_count(measured), error));
        AF_TRY(AF_NEW(work->is_lacked, measured->x->x.about.shape[1], error));
        AF_TRY(af_origin_visit(origins, pair.inner, note_lacked_genes, work, error));
        AF_TRY(af_origin_visit(origins, pair.outer, note_lacked_genes, work, error));
    }
    AF_TRY(af_origin_visit(origins, pair.inner, hash_rows, work, error));
    work->is_outer = true;
    AF_TRY(af_origin_visit(origins, pair.outer, hash_rows, work, error));
    *within = is_proven(work, inner, outer);
    return ANNFEED_OK;
}

annfeed_status af_lies_within(const af_origins *origins, const af_joined *join, af_origin_pair pair,
                              bool *within, annfeed_error *error)
{
    *within = false;
    comparing *work;
    AF_TRY(AF_NEW(work, 1, error));
    work->join = join;
    work->tools = af_parallel_leader(origins->parallel);
    work->matrices = af_compared_matrices(join);
    work->hashes.keys.dtype = ANNFEED_UINT64;
    annfeed_status status = compare(work, origins, pair, within, error);
    free(work->is_set_seen);
    free(work->is_lacked);
    af_dictionary_free(&work->hashes);
    af_buffer_free(&work->sought);
    free(work);
    return status;
}
