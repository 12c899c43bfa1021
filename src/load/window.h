/* A window of batches, and the steps that build it. The steps know nothing of threads: the tasks of
 * one may run side by side, once the step before has ended. */
#ifndef AF_LOAD_WINDOW_H
#define AF_LOAD_WINDOW_H

#include "load/batch.h"
#include "load/fetch.h"
#include "load/loader.h"

enum {
    AF_WINDOWS_HELD = 2,
    AF_MAX_WINDOWS_OPEN = 8, /* with those that are only being measured or fetched */
};

typedef enum {
    AF_ARRANGE, /* sorts the rows, and cuts them into requests */
    AF_MEASURE, /* reads the rows' lengths and byte ranges, their obs and their codes */
    AF_SIZE, /* adds up the batches and, if the window fetches, takes memory for the stored bytes */
    AF_FETCH,   /* and reads each piece of those */
    AF_LAY_OUT, /* takes memory for the batches */
    AF_PLACE,   /* gives every row its final address */
    AF_FILL,    /* decodes the rows to there, and puts each column of obs in order */
    AF_SEAL,    /* completes the sparse matrices */
    AF_STEP_COUNT
} af_window_step;

/* An input of the loader, as one window reads it. */
typedef struct {
    const af_stack *stack;
    af_row_slot *slots; /* in stored order */
    af_row_format format;
} af_window_input;

/* The cached chunks of pointers or of obs that a task may have in common with its neighbours. */
typedef struct {
    af_buffer entries;
    atomic_int measured; /* of those three tasks */
} af_held_chunks;

typedef struct {
    annfeed_loader *loader;
    af_slab_pool *fetched_slabs;
    int windows_held; /* 1 when the epoch has no other, else 2 */
    size_t bytes;     /* of its batches, once laid out */
    af_annotations *annotations;
    bool has_controls; /* then every second batch is those of the one before it */
    int64_t batch_count;
    annfeed_batch **batches; /* NULL once handed out */
    uint64_t *keys;          /* of each position's random draws, if the loader makes any */

    /* The rows in stored order, for reading. */
    int64_t *sorted_rows; /* numbered within their dataset */
    int64_t *positions;   /* each one's position in the window */
    int64_t *slot_of_position;
    af_window_input *inputs;
    af_buffer requests; /* af_row_request, without slots: the tasks */
    int64_t request_count;
    annfeed_frame **request_obs; /* one for each request */
    af_sharing *sharing;         /* for each input and request */
    af_nonzeros *nonzeros;       /* likewise, from measuring until filling */
    af_counter nonzero_bytes;    /* of them all */
    af_held_chunks *held;        /* for each task of AF_MEASURE */
    int64_t held_count;
    af_cache shared_chunks;
    bool fetches; /* other threads read its stored bytes before it is decoded */
    bool readahead;
    af_ranges *ranges; /* for each input and request, if they are read ahead or fetched */
    af_fetch fetch;
} af_window;

static inline annfeed_matrix *af_batch_input(const annfeed_loader *loader, annfeed_batch *batch,
                                             size_t input)
{
    return &batch->matrices[loader->inputs[input].matrix];
}

/* The window's batches for each that is handed out. */
static inline int64_t af_window_sides(const af_window *window)
{
    return 1 + window->has_controls;
}

/* Once the annotations have the rows. All batches have `batch_size` rows but the last, unless
 * `batch_sizes` gives each one's. With controls, each is then cut into halves. */
AF_MUST_USE annfeed_status af_window_cut_batches(af_window *window, int64_t batch_size,
                                                 const int64_t *batch_sizes, int64_t batch_count,
                                                 annfeed_error *error);

/* Once it is cut. `first_batch` is the number of its first among all that share the seed. */
AF_MUST_USE annfeed_status af_window_key_rows(af_window *window, uint64_t seed, int64_t first_batch,
                                              annfeed_error *error);

AF_MUST_USE annfeed_status af_window_arrange(af_window *window, annfeed_error *error);

/* One for each input and request. */
static inline int64_t af_window_read_tasks(const af_window *window)
{
    return window->request_count * (int64_t)window->loader->input_count;
}

/* Asked once the steps before have ended. It may be 0. */
int64_t af_window_task_count(const af_window *window, af_window_step step);
AF_MUST_USE annfeed_status af_window_run(af_window *window, af_window_step step, int64_t task,
                                         af_reader *reader, annfeed_error *error);

/* Frees the stored bytes and shared chunks, which are of no more use once the window is filled. */
void af_window_drop_ranges(af_window *window);

/* Frees all that is left, and leaves the zero value. */
void af_window_clear(af_window *window);

#endif
