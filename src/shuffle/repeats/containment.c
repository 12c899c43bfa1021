#include "shuffle/repeats/containment.h"

#include "shuffle/plan/gene_blocks.h"
#include "shuffle/repeats/row_hash.h"

enum {
    SAMPLED_ROWS = 1 << 16, /* of each origin; they go by their hashes, so both give the same */
    READ_ITEMS = 1 << 16,
    LEAST_ROW_VALUES = 2 /* of a row that is evidence */
};

static const double NO_CHANCE = 1e-4;

typedef struct {
    uint64_t hash;
    int64_t values;
} row_summary;

typedef struct {
    int64_t values;
    int64_t matches; /* in the outer origin */
    uint64_t name;   /* a hash of the one that it has in the inner */
    bool is_namesake;
} sampled_row;

/* Counts of sampled rows. */
typedef struct {
    int64_t inner, found, telling, namesakes; /* different ones, each a part of those before */
    int64_t evidence;                         /* the values of the telling ones */
    int64_t outer, commonplace;
} row_counts;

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
    af_buffer sampled; /* sampled_row, for each of those; the inner origin's come first */
    int64_t inner_count;
    uint64_t step; /* one hash in so many is sampled */
    af_nullable_values names;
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
        if (matrix == 0 && work->is_lacked && work->is_lacked[column]) {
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

static annfeed_status note_row(comparing *work, row_summary row, uint64_t name,
                               annfeed_error *error)
{
    work->sums[work->is_outer] += row.hash;
    int32_t number = af_dictionary_find(&work->hashes, AF_BYTES_OF(row.hash));
    if (number < 0) {
        if (row.values == 0 || row.hash % work->step != 0)
            return ANNFEED_OK;
        sampled_row added = {row.values, .name = name};
        AF_TRY(af_dictionary_add(&work->hashes, AF_BYTES_OF(row.hash), &number, error));
        AF_TRY(af_buffer_append(&work->sampled, &added, sizeof added, error));
    }
    sampled_row *known = (sampled_row *)work->sampled.data + number;
    known->matches += work->is_outer;
    known->is_namesake |= work->is_outer && known->name == name;
    return ANNFEED_OK;
}

static annfeed_status hash_rows(void *context, size_t part, const int64_t *rows, int64_t count,
                                annfeed_error *error)
{
    comparing *work = context;
    memset(work->rows, 0, (size_t)count * sizeof *work->rows);
    for (size_t matrix = 0; matrix < work->matrices; matrix++)
        AF_TRY(add_matrix(work, matrix, (af_row_request){part, rows, count, work->slots, NULL},
                          error));
    const annfeed_table *obs = work->join->tables[0];
    AF_TRY(af_table_read_column(&work->tools->reader, obs, obs->names.count, part, rows, count,
                                &work->names, error));
    annfeed_values names = af_nullable_view(&work->names);
    for (int64_t i = 0; i < count; i++)
        AF_TRY(note_row(work, work->rows[i], af_hash(0, af_item(&names, i)), error));
    return ANNFEED_OK;
}

static row_counts count_rows(const comparing *work, const af_origin *outer, int64_t least_values)
{
    row_counts counts = {0};
    for (int64_t i = 0; i < work->hashes.keys.length; i++) {
        const sampled_row *row = (const sampled_row *)work->sampled.data + i;
        if (row->values < least_values)
            continue;
        bool tells = af_is_telling(outer, row->matches);
        counts.outer += row->matches;
        counts.commonplace += tells ? 0 : row->matches;
        counts.inner += i < work->inner_count;
        if (i >= work->inner_count || row->matches == 0)
            continue;
        counts.found++;
        counts.telling += tells;
        counts.namesakes += tells && row->is_namesake;
        counts.evidence += tells ? row->values : 0;
    }
    return counts;
}

/* That a row of another study of the same kind equals one of the outer origin. */
static double chance_of(row_counts counts)
{
    return (double)counts.commonplace / (double)af_max(counts.outer, 1);
}

static uint64_t step_of(const af_origin *origin)
{
    return (uint64_t)(origin->rows / SAMPLED_ROWS) + 1;
}

static af_comparison judge(const comparing *work, const af_origin *inner, const af_origin *outer)
{
    row_counts all = count_rows(work, outer, 1);
    row_counts some = count_rows(work, outer, LEAST_ROW_VALUES);
    row_counts rich = count_rows(work, outer, AF_RICH_VALUES);
    bool is_same = work->sums[0] != 0 && work->sums[0] == work->sums[1] &&
                   inner->rows == outer->rows && !work->has_cut_values;
    bool is_unlikely =
        some.namesakes == some.telling || pow(chance_of(some), (double)some.found) < NO_CHANCE;
    bool is_within = is_same || (all.found == all.inner && 2 * all.telling >= all.inner &&
                                 some.evidence >= AF_RICH_VALUES && is_unlikely);
    int64_t step = (int64_t)step_of(inner);
    bool overlaps = !is_within && inner->rows <= outer->rows &&
                    af_is_real_part((double)(rich.telling * step), (double)(rich.inner * step),
                                    chance_of(rich));
    return (af_comparison){is_within, overlaps ? all.found * step : 0, step > 1,
                           some.namesakes > 0};
}

static annfeed_status sample_both(comparing *work, const af_origins *origins, af_origin_pair pair,
                                  annfeed_error *error)
{
    af_dictionary_free(&work->hashes);
    work->hashes = (af_dictionary){.keys.dtype = ANNFEED_UINT64};
    work->sampled.size = 0;
    for (int side = 0; side < 2; side++) {
        int32_t origin = side ? pair.outer : pair.inner;
        work->is_outer = side;
        work->sums[side] = 0;
        work->step = step_of(af_origin_at(origins, origin));
        work->inner_count = work->hashes.keys.length;
        AF_TRY(af_origin_visit(origins, origin, hash_rows, work, error));
    }
    return ANNFEED_OK;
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
                              af_comparison *result, annfeed_error *error)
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
    AF_TRY(sample_both(work, origins, pair, error));
    /* An X whose rows are all alike is a placeholder beside the real data. */
    if (work->hashes.keys.length <= 1 && work->matrices < work->join->matrix_paths.count) {
        work->matrices = work->join->matrix_paths.count;
        if (is_by_column(work, inner->input) || is_by_column(work, outer->input))
            return ANNFEED_OK;
        AF_TRY(sample_both(work, origins, pair, error));
    }
    *result = judge(work, inner, outer);
    return ANNFEED_OK;
}

annfeed_status af_compare_origins(const af_origins *origins, const af_joined *join,
                                  af_origin_pair pair, af_comparison *result, annfeed_error *error)
{
    *result = (af_comparison){0};
    comparing *work;
    AF_TRY(AF_NEW(work, 1, error));
    work->join = join;
    work->tools = af_parallel_leader(origins->parallel);
    work->matrices = af_compared_matrices(join);
    annfeed_status status = compare(work, origins, pair, result, error);
    free(work->is_set_seen);
    free(work->is_lacked);
    af_dictionary_free(&work->hashes);
    af_buffer_free(&work->sampled);
    af_nullable_free(&work->names);
    free(work);
    return status;
}
