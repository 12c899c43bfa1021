/* The entries are sorted into buckets of rows on disk. The result is then built a window at a time:
 * some whole buckets, each placed by one thread, or a part of a bucket that is too large for that.
 */
#include "shuffle/prepare/transpose.h"

#include "anndata/write/metadata.h"
#include "shuffle/prepare/row_buckets.h"
#include "store/disk.h"

enum {
    BUCKETS_PER_THREAD = 4, /* in a window, at most */
    MIN_WINDOW_ENTRIES = 4096,
    MIN_BUCKET_ROWS = 256,
    MAX_BUCKET_ROWS = 1 << 20,
    CACHED_BUCKET_ENTRIES = 1 << 18,
    FEW_BUCKETS = 256,
    MIN_CHUNK_ITEMS = 1024,
    MAX_CHUNK_ITEMS = 1 << 16,
    POINTER_CHUNK_ITEMS = 4096,
    SHARD_CHUNKS = 1024
};

enum {
    INDICES,
    VALUES,
    POINTERS,
    ARRAY_COUNT
};

typedef struct {
    const annfeed_matrix *about;
    af_row_buckets buckets; /* its most_entries are those of a window */
    int64_t window_buckets;
    int64_t chunk_items;
    annfeed_dtype dtypes[ARRAY_COUNT];
    af_array_writer *writers[ARRAY_COUNT];

    /* The window holds entries first .. end - 1 of the result, and where its buckets' rows end. */
    void *items[ARRAY_COUNT];
    int64_t first_bucket;
    int64_t first;
    int64_t end;
} transposing;

typedef struct {
    const transposing *work;
    int64_t *places; /* for each row of the bucket, that of its next entry */
} placing;

/* Half the memory is for the window's entries, and an eighth for its rows. */
static void plan(transposing *work, uint64_t memory)
{
    const annfeed_matrix *about = work->about;
    size_t entry_size = sizeof(int32_t) + annfeed_dtype_size(about->dtype);
    work->window_buckets =
        (int64_t)af_parallel_size(work->buckets.sorter.parallel) * BUCKETS_PER_THREAD;
    work->buckets.most_entries = af_max((int64_t)(memory / 2 / entry_size), MIN_WINDOW_ENTRIES);
    int64_t share = work->buckets.most_entries / work->window_buckets;
    work->chunk_items = af_max(af_min(af_min(share, about->nnz), MAX_CHUNK_ITEMS), MIN_CHUNK_ITEMS);
    int64_t entries = af_min(2 * share, af_max(CACHED_BUCKET_ENTRIES, about->nnz / FEW_BUCKETS));
    int64_t affordable = (int64_t)(memory / 8 / sizeof(int64_t)) / work->window_buckets;
    int64_t rows = af_min(entries / (about->nnz / af_max(about->shape[0], 1) + 1),
                          af_min(af_max(affordable, MIN_BUCKET_ROWS), MAX_BUCKET_ROWS));
    while (rows >> (work->buckets.row_bits + 1) > 0)
        work->buckets.row_bits++;
}

static annfeed_status count_entries(void *context, const af_records *records, annfeed_error *error)
{
    (void)error;
    int64_t *counts = ((placing *)context)->places;
    const uint32_t *rows = records->fields[AF_ENTRY_ROW];
    for (int64_t i = 0, count = records->count; i < count; i++)
        counts[rows[i]]++;
    return ANNFEED_OK;
}

static annfeed_status place_entries(void *context, const af_records *records, annfeed_error *error)
{
    (void)error;
    const placing *bucket = context;
    int64_t *places = bucket->places;
    const transposing work = *bucket->work; /* copies, which the stores below cannot alias */
    const af_records entries = *records;
    const uint32_t *rows = entries.fields[AF_ENTRY_ROW];
    size_t size = annfeed_dtype_size(work.about->dtype);
    for (int64_t i = 0; i < entries.count; i++) {
        int64_t place = places[rows[i]]++ - work.first;
        if (place < 0 || place >= work.end - work.first)
            continue;
        af_move_item(work.items[INDICES], place, entries.fields[AF_ENTRY_COLUMN], i,
                     sizeof(int32_t));
        af_move_item(work.items[VALUES], place, entries.fields[AF_ENTRY_VALUE], i, size);
    }
    return ANNFEED_OK;
}

static annfeed_status place_bucket(void *context, int64_t task, af_thread_tools *tools,
                                   annfeed_error *error)
{
    const transposing *work = context;
    int64_t number = work->first_bucket + task;
    const int64_t *first_rows = work->buckets.first_rows;
    int64_t first_row = first_rows[number] - first_rows[work->first_bucket];
    int64_t rows = first_rows[number + 1] - first_rows[number];
    placing bucket = {work, (int64_t *)work->items[POINTERS] + first_row};
    memset(bucket.places, 0, (size_t)rows * sizeof *bucket.places);
    AF_TRY(af_sorter_visit(&work->buckets.sorter, tools, number, 1, count_entries, &bucket, error));
    af_counts_to_starts(bucket.places, rows, work->buckets.sorter.starts[number]);
    return af_sorter_visit(&work->buckets.sorter, tools, number, AF_ENTRY_FIELDS, place_entries,
                           &bucket, error);
}

static annfeed_status write_chunk(void *context, int64_t task, af_thread_tools *tools,
                                  annfeed_error *error)
{
    const transposing *work = context;
    int64_t chunk = work->first / work->chunk_items + task;
    int64_t first = af_max(chunk * work->chunk_items, work->first);
    int64_t end = af_min((chunk + 1) * work->chunk_items, work->end);
    for (int array = INDICES; array <= VALUES; array++) {
        annfeed_values window = {.dtype = work->dtypes[array], .data = work->items[array]};
        annfeed_values items = af_slice(&window, first - work->first, end - first);
        AF_TRY(af_array_writer_put(work->writers[array], tools->encoder, first, &items, error));
    }
    return ANNFEED_OK;
}

static annfeed_status write_pointers(const transposing *work, int64_t first, int64_t count,
                                     annfeed_error *error)
{
    annfeed_values items = {.dtype = ANNFEED_INT64, .length = count, .data = work->items[POINTERS]};
    return af_array_writer_put(work->writers[POINTERS],
                               af_parallel_leader(work->buckets.sorter.parallel)->encoder, first,
                               &items, error);
}

static annfeed_status write_window(transposing *work, annfeed_error *error)
{
    af_parallel *parallel = work->buckets.sorter.parallel;
    const int64_t *starts = work->buckets.sorter.starts + work->first_bucket;
    int64_t most =
        af_min(work->window_buckets, work->buckets.sorter.bucket_count - work->first_bucket);
    int64_t count = 1;
    while (count < most && starts[count + 1] - work->first <= work->buckets.most_entries)
        count++;
    work->end = work->first + af_min(starts[count] - work->first, work->buckets.most_entries);
    AF_TRY(af_parallel_run(parallel, count, place_bucket, work, error));
    int64_t chunks = af_divide_up(work->end, work->chunk_items) - work->first / work->chunk_items;
    AF_TRY(
        af_parallel_run(parallel, work->end > work->first ? chunks : 0, write_chunk, work, error));
    work->first = work->end;
    if (work->end < starts[count])
        return ANNFEED_OK;
    int64_t first_row = work->buckets.first_rows[work->first_bucket];
    work->first_bucket += count;
    int64_t end_row = work->buckets.first_rows[work->first_bucket];
    af_parallel_advance(parallel, af_divide_up(end_row, 2) - af_divide_up(first_row, 2));
    return write_pointers(work, first_row + 1, end_row - first_row, error);
}

static annfeed_status open_arrays(transposing *work, const char *group, annfeed_error *error)
{
    static const char *const names[ARRAY_COUNT] = {"indices", "data", "indptr"};
    for (int array = 0; array < ARRAY_COUNT; array++) {
        af_array_format format = {
            .dtype = work->dtypes[array],
            .ndim = 1,
            .chunk_rows = array == POINTERS ? POINTER_CHUNK_ITEMS : work->chunk_items,
            .shard_chunks = SHARD_CHUNKS,
            .encoding = {{AF_BLOSC_LZ4, AF_CRC32C}, 2},
        };
        int64_t count = array == POINTERS ? work->window_buckets << work->buckets.row_bits
                                          : af_min(work->buckets.most_entries, work->about->nnz);
        AF_TRY(AF_KEEP(work->items[array],
                       af_allocate((size_t)count, annfeed_dtype_size(format.dtype)), error));
        AF_TRY(af_array_writer_open(group, names[array], &format, &work->writers[array], error));
    }
    return write_pointers(work, 0, 1, error);
}

static annfeed_status write_group(transposing *work, const char *name, annfeed_error *error)
{
    const int64_t *shape = work->about->shape;
    af_destination to = {work->buckets.sorter.folder,
                         af_parallel_leader(work->buckets.sorter.parallel)->encoder};
    char *group;
    AF_TRY(AF_KEEP(group, af_path_join(to.folder, name), error));
    annfeed_status status;
    AF_CHECK(af_write_sparse_group(to, name, ANNFEED_CSR, shape[0], shape[1], error));
    AF_CHECK(open_arrays(work, group, error));
    while (work->first_bucket < work->buckets.sorter.bucket_count)
        AF_CHECK(write_window(work, error));
    for (int array = 0; array < ARRAY_COUNT; array++)
        AF_CHECK(af_finish_array(to, work->writers[array], work->dtypes[array],
                                 array == POINTERS ? shape[0] + 1 : work->end, error));
done:
    for (int array = 0; array < ARRAY_COUNT; array++) {
        af_array_writer_free(work->writers[array]);
        free(work->items[array]);
    }
    free(group);
    return status;
}

/* A name that is there stands for a whole matrix, also after a power cut. */
annfeed_status af_transpose_write(af_parallel *parallel, uint64_t memory, const char *scratch,
                                  const char *name, const af_matrix *matrix, annfeed_error *error)
{
    static const char partial[] = "transposed.partial";
    transposing work = {.about = &matrix->about,
                        .buckets.sorter = {parallel, scratch, .name = "row_buckets"},
                        .dtypes = {ANNFEED_INT32, matrix->about.dtype, ANNFEED_INT64}};
    plan(&work, memory);
    AF_TRY(af_disk_remove(scratch, name, error));
    AF_TRY(af_disk_remove(scratch, partial, error));
    annfeed_status status = af_row_buckets_fill(&work.buckets, memory, matrix, error);
    if (status == ANNFEED_OK)
        status = write_group(&work, partial, error);
    free(work.buckets.first_rows);
    AF_TRY(af_sorter_end(&work.buckets.sorter, status, error));
    AF_TRY(af_disk_sync(scratch, partial, error));
    return af_disk_rename(scratch, partial, name, error);
}

annfeed_status af_transpose_open(const char *scratch, const char *name, af_matrix *matrix,
                                 annfeed_error *error)
{
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(scratch, name), error));
    af_tree *tree = NULL;
    af_matrix result = {0};
    annfeed_status status;
    AF_CHECK(af_tree_open(path, &tree, error));
    AF_CHECK(af_matrix_open(tree, "", &result, error));
    af_matrix old = *matrix;
    *matrix = result;
    matrix->label = old.label;
    old.label = result.label;
    result = old;
done:
    af_matrix_free(&result);
    af_tree_release(tree);
    free(path);
    return status;
}
