/* Half the memory is for rows and lists, an eighth for the cache, and a quarter for the threads'
 * scratch; the rest covers the program itself. */
#include "shuffle/plan/budget.h"

#include <inttypes.h>
#include <math.h>

#include "base/pool.h"
#include "base/system.h"
#include "shuffle/inputs/text_rows.h"
#include "shuffle/plan/rows.h"
#include "shuffle/plan/settings.h"

/* Loads beyond what keeps the packets of the spill this large only cost page faults. */
#define FRAGMENT_BYTES (2.0 * AF_MIB)
#define LEAST_FRAGMENT_BYTES (512.0 * AF_KIB) /* that a disk reads well */
#define LEAST_HALVED_BYTES (128.0 * AF_KIB)
#define AMPLE_LOAD_BYTES (64.0 * AF_MIB)
#define PACKING_BYTES (96.0 * AF_KIB) /* what that encoder needs beyond Blosc's scratch */
#define LOAD_SHARE 0.85               /* of the room, since a bucket's size is only an estimate */
#define STORED_INDEX_BYTES 1.5
#define SMALL_NUMBER_BYTES 1.05
#define GAP_EXTRA_BITS 3 /* beyond those of the mean gap, since gaps vary and rows begin anew */
#define STORED_COLUMN_SHARE 0.6

enum {
    PAGE_CACHE_DIVISOR = 8,
    SAMPLED_ROWS = 256,
    FEW_BUCKETS = 64,
    LOADS_PER_SEGMENT = 4,
    MAX_SEGMENTS = 1 << 22, /* each is a file; at 64 MB of memory they hold over 400 TB */
    PIECES_PER_LOAD = 16,
    PIECES_PER_THREAD = 6,
    CHUNKS_PER_THREAD = 3,
    ARRAY_BYTES = 2048,
};

/* For one part or all of them. */
typedef struct {
    double held;       /* in memory, before genes are dropped */
    double decoded;    /* in the output */
    double stored;     /* in a portable output */
    double small;      /* in the spill: what takes a byte for each number */
    double compressed; /* and the rest */
    double unpressed;  /* that rest, decoded */
    double packed;     /* in a packed output */
    double transposed; /* temporary, for CSC */
} sizes;

static double packed_index_bytes(double mean_gap, double nonzeros)
{
    return nonzeros * (log2(fmax(mean_gap, 1)) + GAP_EXTRA_BITS) / 8;
}

static void add_compressed(sizes *total, double stored, double decoded)
{
    total->compressed += stored;
    total->unpressed += decoded;
}

static void add_sparse_spill(const annfeed_matrix *about, const af_matrix_share *share,
                             double mean_gap, double kept, sizes *total)
{
    double count = share->sample.nonzeros * kept;
    if (share->sample.has_whole_numbers_only && af_small_kind_of(about->dtype, false))
        total->small += fmax(count * SMALL_NUMBER_BYTES, share->sample.stored_bytes * kept);
    else
        add_compressed(total, share->sample.stored_bytes * kept,
                       count * (double)annfeed_dtype_size(about->dtype));
    if (mean_gap < UINT8_MAX / 4.0)
        total->small += count * SMALL_NUMBER_BYTES;
    else
        add_compressed(total, count * STORED_INDEX_BYTES, count * 4);
}

static void add_matrix(const af_joined_matrix *joined, size_t part, sizes *total)
{
    const af_matrix_share *share = &joined->shares[part];
    const annfeed_matrix *own = &joined->stack->parts[part].matrix->about;
    const annfeed_matrix *about = &joined->stack->about;
    const af_gene_map *map = joined->stack->parts[part].genes;
    double kept = map ? (double)map->kept / (double)af_max(own->shape[1], 1) : 1;
    double size = (double)annfeed_dtype_size(about->dtype);
    double stored = share->sample.stored_bytes;
    double packed = share->sample.packed_bytes;
    if (about->layout == ANNFEED_DENSE) {
        double bytes = (double)own->shape[0] * (double)af_row_items(about) * size;
        total->held += bytes;
        total->decoded += bytes;
        add_compressed(total, stored * kept, bytes);
    } else {
        total->held += share->sample.nonzeros * (size + 4);
        total->decoded += share->sample.nonzeros * (size + 4) * kept;
        stored += share->sample.nonzeros * STORED_INDEX_BYTES;
        double mean_gap =
            (double)own->shape[0] * (double)own->shape[1] / fmax(share->sample.nonzeros, 1);
        packed += packed_index_bytes(mean_gap, share->sample.nonzeros);
        add_sparse_spill(about, share, mean_gap, kept, total);
    }
    total->stored += stored * kept;
    total->packed += packed * kept;
    total->transposed += own->layout == ANNFEED_CSC ? 2 * stored : 0;
}

static annfeed_status column_bytes(const af_joined *join, const af_row_field *field, size_t part,
                                   af_thread_tools *tools, double *bytes, annfeed_error *error)
{
    const annfeed_table *table = join->tables[field->owner];
    int64_t count = af_min(SAMPLED_ROWS, table->starts[part + 1] - table->starts[part]);
    *bytes = (double)field->item_size;
    if (field->role != AF_FIELD_TEXT || count == 0)
        return ANNFEED_OK;
    int64_t room = INT64_MAX;
    AF_TRY(af_fit_text_rows(&tools->reader, table, field->column, part, 0, &count, &room, error));
    *bytes = (double)(INT64_MAX - room) / (double)count;
    if (room < INT64_MAX)
        return ANNFEED_OK;
    int64_t rows[SAMPLED_ROWS]; /* of a column that becomes text only in the join */
    af_count_from(0, count, rows);
    af_nullable_values entries = {0};
    annfeed_status status = af_table_read_column(&tools->reader, table, field->column, part, rows,
                                                 count, &entries, error);
    *bytes = (double)entries.values.data.size / (double)count;
    af_nullable_free(&entries);
    return status;
}

typedef struct {
    const af_joined *join;
    const af_row_fields *fields;
    double *bytes; /* in a row, for each part and field */
} sampling;

static annfeed_status sample_columns(void *context, int64_t part, af_thread_tools *tools,
                                     annfeed_error *error)
{
    const sampling *work = context;
    double *bytes = work->bytes + (size_t)part * work->fields->count;
    for (size_t i = 0; i < work->fields->count; i++) {
        const af_row_field *field = &work->fields->items[i];
        if (!af_row_field_is_of_matrix(field))
            AF_TRY(column_bytes(work->join, field, (size_t)part, tools, &bytes[i], error));
    }
    return ANNFEED_OK;
}

static void estimate_part(const af_joined *join, const af_row_fields *fields, size_t part,
                          double rows, const double *field_bytes, sizes *total)
{
    for (size_t i = 0; i < join->matrix_paths.count; i++)
        add_matrix(&join->matrices[i], part, total);
    for (const af_row_field *field = fields->items; field < fields->items + fields->count;
         field++) {
        double bytes = field_bytes[field - fields->items];
        total->held += rows * bytes;
        total->decoded += rows * bytes;
        total->stored += rows * bytes * STORED_COLUMN_SHARE;
        total->packed += rows * bytes * STORED_COLUMN_SHARE;
        add_compressed(total, rows * bytes * STORED_COLUMN_SHARE, rows * bytes);
    }
    total->held += rows * (double)af_rows_overhead(fields);
}

/* A CSC matrix is transposed whole. */
static void add_kept_share(const sizes *own, double share, sizes *total)
{
    total->held += own->held * share;
    total->decoded += own->decoded * share;
    total->stored += own->stored * share;
    total->small += own->small * share;
    add_compressed(total, own->compressed * share, own->unpressed * share);
    total->packed += own->packed * share;
    total->transposed += own->transposed;
}

static int64_t rows_within(double bytes, double row_bytes, int64_t most)
{
    return (int64_t)fmax(1, fmin(bytes / fmax(row_bytes, 1), (double)most));
}

static annfeed_status cut_segments(const af_inputs *inputs, af_budget *budget, annfeed_error *error)
{
    af_buffer starts = {0};
    double room = 0;
    annfeed_status status;
    for (size_t part = 0; part < inputs->part_count; part++) {
        for (int64_t row = inputs->starts[part], count; row < inputs->starts[part + 1];
             row += count) {
            if (room < budget->row_bytes[part]) {
                if (starts.size / sizeof row == MAX_SEGMENTS)
                    AF_CHECK(af_fail(error, ANNFEED_ERROR_FORMAT,
                                     "%s: the inputs' %" PRId64 " rows would take more than %d "
                                     "temporary files; check that count, or give more memory",
                                     inputs->parts[part].obs->label, af_inputs_rows(inputs),
                                     MAX_SEGMENTS));
                AF_CHECK(af_buffer_append(&starts, &row, sizeof row, error));
                room = LOADS_PER_SEGMENT * budget->load_count * LOAD_SHARE *
                       (double)budget->load_bytes;
            }
            count = rows_within(room, budget->row_bytes[part], inputs->starts[part + 1] - row);
            room -= (double)count * budget->row_bytes[part];
        }
    }
    budget->segment_count = (int64_t)(starts.size / sizeof(int64_t));
    AF_CHECK(
        af_buffer_append(&starts, &inputs->starts[inputs->part_count], sizeof(int64_t), error));
done:
    budget->segment_starts = (int64_t *)starts.data;
    return status;
}

/* Of numbers or strings of fixed length; other strings are read a few at a time where they are
 * many.
 */
static double largest_column_chunk(const annfeed_table *table)
{
    double largest = 0;
    for (size_t column = 0; column < af_table_width(table); column++) {
        for (size_t part = 0; part < table->part_count; part++) {
            const af_column *stored = table->columns[column].parts[part].column;
            const af_array *array =
                stored && stored->origin == AF_COLUMN_STORED ? stored->values : NULL;
            if (array && !af_array_is_raw(array))
                largest = fmax(largest, (double)af_array_stored_bytes(array, array->chunk_items));
        }
    }
    return largest;
}

/* The largest chunk that a thread will read or write, decoded. */
static double largest_chunk(const af_joined *join, const annfeed_shuffle_options *options)
{
    double largest = 0;
    for (const af_joined_matrix *joined = join->matrices;
         joined < join->matrices + join->matrix_paths.count; joined++) {
        double row_bytes = (double)af_stack_mean_row_bytes(joined->stack) /
                           (joined->stack->about.layout == ANNFEED_DENSE ? 1 : 2);
        int64_t rows = af_min(af_chunk_rows(options, row_bytes), joined->stack->about.shape[0]);
        largest = fmax(largest, (double)rows * row_bytes);
        for (size_t part = 0; part < join->part_count; part++) {
            const af_array *array = joined->stack->parts[part].matrix->values;
            if (!af_array_is_raw(array))
                largest = fmax(largest, (double)af_array_stored_bytes(array, array->chunk_items));
        }
    }
    for (size_t i = 0; i < join->table_paths.count; i++)
        largest = fmax(largest, largest_column_chunk(join->tables[i]));
    return largest;
}

static void count_threads(const af_joined *join, const annfeed_shuffle_options *options,
                          af_budget *budget)
{
    double chunk = largest_chunk(join, options);
    double each = fmax((double)budget->piece_bytes * PIECES_PER_THREAD, chunk * CHUNKS_PER_THREAD);
    each += options->encoding == ANNFEED_ENCODING_PACKED ? PACKING_BYTES : 0;
    budget->threads = (int)rows_within((double)options->memory / 4, each, AF_MAX_THREADS);
    if (each > (double)options->memory / 2 && each > AMPLE_LOAD_BYTES)
        af_notify(&options->observer, true,
                  "one chunk of these inputs or of the output takes %.0f MB, so the memory budget "
                  "will be exceeded; raise it, or write fewer rows to a chunk",
                  chunk / 1e6);
}

/* Gene lists and categories are held throughout, and every array has its description. */
static size_t standing_bytes(const af_joined *join)
{
    size_t bytes =
        af_genes_bytes(join->main.genes) + (join->raw.genes ? af_genes_bytes(join->raw.genes) : 0);
    for (size_t i = 0; i < join->modality_vars.count; i++)
        bytes += af_genes_bytes(join->modalities[i].genes);
    bytes += join->part_count * join->matrix_paths.count * 3 * ARRAY_BYTES;
    for (size_t i = 0; i < join->table_paths.count; i++) {
        const annfeed_table *table = join->tables[i];
        bytes += (join->part_count + 1) * af_table_width(table) * ARRAY_BYTES;
        for (size_t column = 0; column < table->names.count; column++) {
            const af_dictionary *categories = &table->columns[column].categories;
            /* Once as they were read, and once as they were joined. */
            bytes += 2 * (categories->keys.data.size + categories->keys.offsets.size) +
                     categories->slot_count * sizeof *categories->slots;
        }
    }
    return bytes;
}

/* The part of the budget that covers the program has room for some of that. */
static size_t rows_bytes(size_t standing, size_t memory)
{
    size_t beyond = af_max_size(standing, memory / 32) - memory / 32;
    return memory / 2 - af_min_size(beyond, memory / 2 - memory / 8);
}

/* The most that pass one should read in one go: all the rows of a dense matrix's chunk. */
static double largest_range(const af_joined *join)
{
    double largest = 0;
    for (size_t i = 0; i < join->matrix_paths.count; i++) {
        for (size_t part = 0; part < join->part_count; part++) {
            const af_array *array = join->matrices[i].stack->parts[part].matrix->values;
            double row = (double)af_array_stored_bytes(array, array->row_items);
            if (array->ndim > 1 && !af_array_is_raw(array))
                largest =
                    fmax(largest, row * (double)af_min(array->chunk_shape[0], array->shape[0]));
        }
    }
    return largest;
}

static double lightly(const sizes *total)
{
    return fmin(2 * total->compressed, total->unpressed);
}

/* `spill` is the most that the segments should take. Holding only a part of them would cost more in
 * fresh pages than it saves. A fragment is one bucket's part of a run. */
static void divide_rows_memory(const af_joined *join, double room, double rows_in_all, double spill,
                               af_budget *budget)
{
    double range = largest_range(join);
    double ample = fmax(AMPLE_LOAD_BYTES, sqrt(rows_in_all * FRAGMENT_BYTES));
    double for_loads = fmax(fmin(3 * ample, room * 3 / 4), fmax(room / 4, 3 * range));
    double held = spill <= room - for_loads ? fmin(2 * spill, room - for_loads) : 0;
    room -= held;
    double half_fragment = room / 2 * (room / 2) / fmax(rows_in_all, 1);
    bool halves_suffice =
        half_fragment >= LEAST_FRAGMENT_BYTES || rows_in_all < FEW_BUCKETS * room / 2;
    budget->load_count = halves_suffice && room >= LEAST_HALVED_BYTES ? 2 : 1;
    budget->held_bytes = (size_t)held;
    budget->rows_bytes = (size_t)room / (size_t)budget->load_count;
    budget->load_bytes = af_min_size(budget->rows_bytes, (size_t)ample);
    budget->piece_bytes = af_min_size(budget->load_bytes / PIECES_PER_LOAD / 2, AF_MIB);
}

/* These follow this machine's memory, so nothing that a resumed run must share may follow them. */
static void plan_files(const sizes *total, double spill_beside_rest, bool is_packed,
                       af_budget *budget)
{
    double cache = (double)annfeed_memory_limit() / PAGE_CACHE_DIVISOR;
    double output = is_packed ? total->packed : total->stored;
    double load = (double)budget->load_bytes;
    budget->spills_lightly = total->decoded < cache;
    double spill =
        spill_beside_rest + (budget->spills_lightly ? lightly(total) : total->compressed);
    budget->bypasses_cache =
        output + spill > cache && load * load / total->held >= LEAST_FRAGMENT_BYTES;
    budget->output_bytes = (uint64_t)fmin(output, 1e18);
    budget->spill_bytes = (uint64_t)fmin(spill, 1e18);
    budget->scratch_bytes = (uint64_t)fmin(spill + total->transposed, 1e18);
}

annfeed_status af_budget_make(const af_inputs *inputs, const af_joined *join,
                              const af_row_fields *fields, const annfeed_shuffle_options *options,
                              int64_t dataset_rows, af_parallel *parallel, af_budget *budget,
                              annfeed_error *error)
{
    *budget = (af_budget){0};
    AF_TRY(AF_NEW(budget->row_bytes, inputs->part_count, error));
    sampling columns = {join, fields, NULL};
    AF_TRY(AF_NEW(columns.bytes, inputs->part_count * fields->count, error));
    annfeed_status status = af_parallel_run_ordered(parallel, (int64_t)inputs->part_count,
                                                    sample_columns, &columns, error);
    sizes total = {0};
    for (size_t part = 0; part < inputs->part_count; part++) {
        double rows = (double)inputs->parts[part].obs->row_count;
        double kept = (double)(inputs->starts[part + 1] - inputs->starts[part]);
        sizes own = {0};
        estimate_part(join, fields, part, rows, columns.bytes + part * fields->count, &own);
        budget->row_bytes[part] = own.held / fmax(rows, 1);
        add_kept_share(&own, kept < rows ? kept / rows : 1, &total);
    }
    free(columns.bytes);
    AF_TRY(status);
    int64_t rows = af_inputs_rows(inputs);
    double plain = total.small + 16.0 * (double)rows; /* with keys and offsets */
    size_t room = rows_bytes(standing_bytes(join) + inputs->held_bytes, options->memory);
    divide_rows_memory(join, (double)room, total.held, plain + lightly(&total), budget);
    budget->bucket_rows =
        rows_within((double)budget->load_bytes * LOAD_SHARE, total.held / (double)rows, rows);
    if (dataset_rows == 0)
        dataset_rows = options->dataset_rows;
    budget->dataset_rows = dataset_rows ? dataset_rows
                                        : rows_within((double)options->dataset_bytes,
                                                      total.decoded / (double)rows, INT64_MAX / 2);
    plan_files(&total, plain, options->encoding == ANNFEED_ENCODING_PACKED, budget);
    count_threads(join, options, budget);
    return cut_segments(inputs, budget, error);
}

void af_budget_free(af_budget *budget)
{
    free(budget->row_bytes);
    free(budget->segment_starts);
    *budget = (af_budget){0};
}
