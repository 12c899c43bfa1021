#include "load/requests.h"

#include "array/segments.h"
#include "array/shared_chunk.h"
#include "base/sort.h"
#include "load/count_sink.h"

#define MIN_REQUEST_BYTES (256 * AF_KIB)
#define MAX_REQUEST_BYTES (32 * AF_MIB)
#define MIN_TALL_BYTES AF_MIB

enum {
    REQUESTS_PER_THREAD = 8,
    STEPPED_REQUESTS_PER_THREAD = 2, /* they stay in the cache however long they are */
    REMOTE_REQUESTS = 32, /* the small reads of one request wait for the server in turn */
    MIN_REMOTE_ROWS = 64,
    /* The chunk in which two requests meet is copied once more, so that is one in so many. */
    CHUNKS_BETWEEN_MEETINGS = 12,
    TALL_ROWS = 1024,
    SPARE_SHARE_DIVISOR = 4, /* of the memory */
};

/* About how many rows so many of the values' first axis are. */
static int64_t rows_in(const af_matrix *matrix, int64_t length)
{
    if (matrix->about.layout == ANNFEED_DENSE)
        return length;
    double rows = (double)matrix->about.shape[0];
    double share = (double)length / (double)af_max(matrix->about.nnz, 1);
    return share < 1 ? (int64_t)(rows * share) + 1 : matrix->about.shape[0];
}

static double chunk_bytes(const af_array *array)
{
    return array ? (double)array->chunk_items * (double)annfeed_dtype_size(array->dtype) : 0;
}

static double band_bytes(const af_array *array)
{
    return (double)af_array_tiles_per_band(array) * chunk_bytes(array);
}

static double decoded_bytes(const af_array *array)
{
    return array ? band_bytes(array) * (double)array->grid[0] : 0;
}

/* Sets `is_tall` if the array has compressed chunks of many rows that cannot be read in parts. */
static annfeed_status note_if_tall(const af_matrix *matrix, const af_array *array, bool *is_tall,
                                   annfeed_error *error)
{
    if (!array || array->codecs.count == 0 || band_bytes(array) < MIN_TALL_BYTES ||
        rows_in(matrix, af_min(array->chunk_shape[0], array->shape[0])) < TALL_ROWS)
        return ANNFEED_OK;
    AF_TRY(af_segments_probe(array, error));
    *is_tall |= !af_array_has_segments(array);
    return ANNFEED_OK;
}

annfeed_status af_choose_kept_parts(annfeed_loader *loader, annfeed_error *error)
{
    double room = (double)af_cache_wide_limit(loader->memory_limit);
    double most_spare = (double)loader->memory_limit / SPARE_SHARE_DIVISOR;
    for (size_t m = 0; m < loader->input_count; m++) {
        af_loader_input *input = &loader->inputs[m];
        const af_stack *stack = &input->source->x;
        AF_TRY(AF_NEW(input->is_kept, stack->part_count, error));
        for (size_t part = 0; part < stack->part_count; part++) {
            const af_matrix *matrix = stack->parts[part].matrix;
            double bytes = decoded_bytes(matrix->values) + decoded_bytes(matrix->indices);
            /* A window would hold one chunk of each array anyway, so that much may pass the room.
             */
            double spare = chunk_bytes(matrix->values) + chunk_bytes(matrix->indices);
            if (bytes > room + (spare < most_spare ? spare : most_spare))
                continue;
            AF_TRY(note_if_tall(matrix, matrix->values, &input->is_kept[part], error));
            AF_TRY(note_if_tall(matrix, matrix->indices, &input->is_kept[part], error));
            room -= input->is_kept[part] ? bytes : 0;
        }
    }
    return ANNFEED_OK;
}

static double share_of(const af_window *window, int64_t rows)
{
    return (double)rows / (double)window->annotations->row_count;
}

static int64_t rows_per_request(const af_window *window, size_t part)
{
    int64_t row_bytes = window->loader->mean_row_bytes;
    int64_t rows = window->annotations->row_count;
    if (af_sink_step(window->loader, part) && !window->loader->is_remote)
        return af_divide_up(rows,
                            (int64_t)window->loader->options.threads * STEPPED_REQUESTS_PER_THREAD);
    int64_t share = rows / ((int64_t)window->loader->options.threads * REQUESTS_PER_THREAD);
    size_t most = window->loader->options.narrow ? AF_NARROW_REQUEST_BYTES : MAX_REQUEST_BYTES;
    share = af_min(share, (int64_t)most / row_bytes);
    share = af_max(share, af_divide_up(MIN_REQUEST_BYTES, row_bytes));
    if (window->loader->is_remote)
        return af_min(share, af_max(rows / REMOTE_REQUESTS, MIN_REMOTE_ROWS));
    return share;
}

/* Where a part's rows are best cut, going by X. */
typedef struct {
    int64_t band_rows; /* of dense chunks, between which alone it is cut; else 0 */
    int64_t gap;       /* rows that lie further apart are unlikely to be decoded together */
    int64_t overdue;   /* a request of so many rows ends without such a gap */
} cut_rule;

static cut_rule rule_for(const af_window *window, size_t part, int64_t target)
{
    const af_loader_input *x = &window->loader->inputs[0];
    const af_matrix *matrix = x->source->x.parts[part].matrix;
    if (af_array_is_raw(matrix->values) || x->is_kept[part])
        return (cut_rule){.gap = 1, .overdue = 2 * target};
    int64_t chunk_rows = rows_in(matrix, matrix->values->chunk_shape[0]);
    if (matrix->about.layout == ANNFEED_DENSE)
        return (cut_rule){.band_rows = chunk_rows};
    int64_t even_share = window->annotations->row_count / window->loader->options.threads;
    int64_t enough = af_min(CHUNKS_BETWEEN_MEETINGS * af_min(chunk_rows, INT32_MAX),
                            af_max(even_share, TALL_ROWS));
    return (cut_rule){
        .gap = 2 * af_min(rows_in(matrix, af_array_unit_length(matrix->values)), INT32_MAX),
        .overdue = af_max(2 * target, enough)};
}

static bool is_good_cut(cut_rule rule, int64_t before, int64_t after, int64_t rows)
{
    return rule.band_rows ? before / rule.band_rows != after / rule.band_rows
                          : after - before > rule.gap || rows >= rule.overdue;
}

/* The most that two requests both need of an array, if they meet between these rows. */
static double meeting_bytes(const af_matrix *matrix, const af_array *array, int64_t before,
                            int64_t after)
{
    if (!array || af_array_is_raw(array))
        return 0;
    int64_t band_rows = array->chunk_shape[0];
    bool are_apart =
        matrix->about.layout == ANNFEED_DENSE && before / band_rows != after / band_rows;
    return are_apart ? 0 : band_bytes(array);
}

/* The chunks in which requests meet stay until the window is filled. So a request may end only
 * where they fit in its rows' share of the room, and large chunks make for fewer requests. */
static bool has_room_to_meet(const af_window *window, size_t part, int64_t before, int64_t after,
                             int64_t rows)
{
    const annfeed_loader *loader = window->loader;
    double bytes = 0;
    for (size_t m = 0; m < loader->input_count; m++) {
        const af_matrix *matrix = window->inputs[m].stack->parts[part].matrix;
        if (!loader->inputs[m].is_kept[part])
            bytes += meeting_bytes(matrix, matrix->values, before, after) +
                     meeting_bytes(matrix, matrix->indices, before, after);
    }
    return bytes <= share_of(window, rows) * (double)af_cache_wide_limit(loader->memory_limit);
}

annfeed_status af_cut_requests(af_window *window, annfeed_error *error)
{
    const annfeed_source *source = window->loader->source;
    int64_t *rows = window->sorted_rows;
    int64_t count = window->annotations->row_count;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        size_t part =
            (size_t)af_find_interval(source->starts, (int64_t)source->dataset_count, rows[first]);
        int64_t start = source->starts[part];
        int64_t target = rows_per_request(window, part);
        cut_rule rule = rule_for(window, part, target);
        for (; end < count && rows[end] < source->starts[part + 1]; end++) {
            if (end - first >= target &&
                is_good_cut(rule, rows[end - 1], rows[end] - start, end - first) &&
                has_room_to_meet(window, part, rows[end - 1], rows[end] - start, end - first))
                break;
            rows[end] -= start;
        }
        af_row_request request = {part, rows + first, end - first, NULL, NULL};
        AF_TRY(af_buffer_append(&window->requests, &request, sizeof request, error));
        window->request_count++;
    }
    return ANNFEED_OK;
}

af_row_request af_window_request(const af_window *window, size_t input, int64_t number)
{
    af_row_request request = ((const af_row_request *)window->requests.data)[number];
    request.slots = window->inputs[input].slots + (request.rows - window->sorted_rows);
    request.nonzeros = &window->nonzeros[(int64_t)input * window->request_count + number];
    return request;
}

af_sharing af_request_sharing(af_window *window, int64_t task)
{
    const annfeed_loader *loader = window->loader;
    size_t input = (size_t)(task / window->request_count);
    int64_t number = task % window->request_count;
    af_row_request request = af_window_request(window, input, number);
    const af_matrix *matrix = window->inputs[input].stack->parts[request.part].matrix;
    af_sharing sharing = {
        .arrays = {matrix->values, matrix->indices},
        .are_kept = loader->inputs[input].is_kept[request.part],
        .cache = &window->shared_chunks,
        .before = -1,
        .after = INT64_MAX,
    };
    bool is_dense = matrix->about.layout == ANNFEED_DENSE;
    if (number > 0 && af_window_request(window, input, number - 1).part == request.part) {
        const af_row_slot *last = request.slots - 1;
        sharing.before = is_dense ? request.rows[-1] : last->start + last->length - 1;
    }
    if (number + 1 < window->request_count &&
        af_window_request(window, input, number + 1).part == request.part)
        sharing.after = is_dense ? request.rows[request.count] : request.slots[request.count].start;
    return sharing;
}

annfeed_status af_find_sharing(af_window *window, annfeed_error *error)
{
    AF_TRY(AF_NEW(window->sharing, af_window_read_tasks(window), error));
    for (int64_t task = 0; task < af_window_read_tasks(window); task++)
        window->sharing[task] = af_request_sharing(window, task);
    return ANNFEED_OK;
}

void af_release_held_chunks(af_held_chunks *held)
{
    af_cache_entry **entries = (af_cache_entry **)held->entries.data;
    for (size_t i = 0; i < held->entries.size / sizeof(af_cache_entry *); i++)
        af_cache_release(entries[i]);
    af_buffer_free(&held->entries);
}

void af_note_measured(af_window *window, int64_t task)
{
    int64_t last = window->held_count - 1;
    for (int64_t near = af_max(task - 1, 0); near <= af_min(task + 1, last); near++) {
        if (++window->held[near].measured == 1 + (near > 0) + (near < last))
            af_release_held_chunks(&window->held[near]);
    }
}
