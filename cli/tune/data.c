#include "tune/data.h"

#include <ftw.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "measure/system.h"
#include "output/text.h"
#include "tune/trial.h"

#define PAGE_CACHE_SHARE 0.75 /* of the memory beside the loader's; training needs some too */

enum {
    WINDOWS_IN_A_STRETCH = 4, /* with fewer, a window's chunks would lie unusually close */
};

typedef struct {
    cli_data *data;
    cli_space *space;
} survey;

static double row_items(const annfeed_matrix *matrix)
{
    if (matrix->layout != ANNFEED_DENSE)
        return (double)matrix->nnz / (double)matrix->shape[0];
    double items = 1;
    for (int axis = 1; axis < matrix->ndim; axis++)
        items *= (double)matrix->shape[axis];
    return items;
}

static double row_bytes(const annfeed_matrix *matrix)
{
    double value = (double)annfeed_dtype_size(matrix->dtype);
    if (matrix->layout == ANNFEED_DENSE)
        return row_items(matrix) * value;
    return (row_items(matrix) + 1) * (value + (double)annfeed_dtype_size(matrix->indices_dtype));
}

/* A dense chunk's length is in rows, a sparse one's in values; a CSC matrix is held in memory. */
static void note_storage(void *context, const annfeed_element *element)
{
    const survey *found = context;
    const annfeed_matrix *matrix = &element->matrix;
    if (element->chunk_length == 0 || strcmp(element->element, found->data->x) != 0 ||
        matrix->layout == ANNFEED_CSC || matrix->shape[0] == 0 || row_items(matrix) == 0)
        return;
    found->data->is_packed = element->is_packed;
    double rows =
        (double)element->chunk_length / (matrix->layout == ANNFEED_DENSE ? 1 : row_items(matrix));
    found->space->stored_chunk_rows = (int64_t)fmin(rows, (double)matrix->shape[0]);
    found->space->stored_chunk_bytes =
        (double)element->chunk_values * (double)annfeed_dtype_size(matrix->dtype);
}

void cli_data_open(cli_data *data, cli_space *space)
{
    data->source = cli_open_source(
        data->paths, (annfeed_dataset_options){data->x, .allow_files = data->allowed}, NULL);
    annfeed_matrix matrix = annfeed_source_matrix(data->source);
    data->trial_rows = space->rows = matrix.shape[0];
    space->row_bytes = row_bytes(&matrix);

    annfeed_error error;
    annfeed_file *file;
    cli_require(cli_open_file(data->paths, data->allowed, &file, &error), &error);
    data->is_collection = annfeed_file_is_collection(file);
    cli_require(annfeed_file_visit_elements(file, 0, note_storage, &(survey){data, space}, &error),
                &error);
    annfeed_file_free(file);
}

typedef struct {
    cli_paths paths;
    double room;
    double bytes; /* counted until they exceed the room */
} size_count;

static size_count *counted; /* nftw has no argument for it */

static int add_file_size(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)path, (void)place;
    if (kind == FTW_F)
        counted->bytes += (double)status->st_size;
    return counted->bytes > counted->room;
}

static void add_up_sizes(void *state)
{
    counted = state;
    for (size_t i = 0; i < counted->paths.count; i++)
        if (nftw(counted->paths.items[i], add_file_size, CLI_OPEN_FOLDERS, 0) != 0)
            break;
}

/* Files may hold other matrices too, and may be compressed: either size being small will do. */
static bool fits_page_cache(const cli_data *data, const cli_space *space, double seconds)
{
    double decoded = (double)space->rows * space->row_bytes;
    double held = fmin(decoded, space->memory);
    size_count files = {data->paths, PAGE_CACHE_SHARE * ((double)annfeed_memory_limit() - held), 0};
    if (decoded <= files.room)
        return true;
    return cli_run_limited(add_up_sizes, &files, sizeof files, seconds) &&
           files.bytes <= files.room;
}

void cli_data_settle_cache(cli_data *data, cli_search *search, double seconds)
{
    cli_space *space = &search->space;
    if (data->cache == CLI_WARM && !fits_page_cache(data, space, seconds / 4))
        data->cache = CLI_COLD_TOO_LARGE;
    cli_trial reading = {.source = data->source,
                         .row_count = space->rows,
                         .batch_size = space->batch_size,
                         .in_order = true,
                         .one_epoch = true,
                         .timed_seconds = INFINITY};
    if (data->cache != CLI_WARM || !cli_search_next(search, &reading.setting))
        return;
    cli_trial_run(&reading, seconds);
    if (reading.rows_done == space->rows)
        return;
    int64_t largest_window = reading.rows_done / WINDOWS_IN_A_STRETCH;
    if (largest_window < cli_setting_window(space, reading.setting)) {
        data->cache = CLI_COLD_TOO_SLOW;
        return;
    }
    data->trial_rows = reading.rows_done;
    space->largest_window = largest_window;
}

static void evict(void *paths)
{
    cli_evict_paths(*(cli_paths *)paths);
}

void cli_data_reset_cache(cli_data *data, double seconds)
{
    if (data->cache != CLI_WARM)
        data->partly_evicted |= !cli_run_limited(evict, &data->paths, sizeof data->paths, seconds);
}
