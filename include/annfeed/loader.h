/* The loader: builds windows of batches on threads, one window ahead of the consumer. */
#ifndef ANNFEED_LOADER_H
#define ANNFEED_LOADER_H

#include "annfeed/common.h"
#include "annfeed/plan.h"
#include "annfeed/source.h"
#include "annfeed/table.h"
#include "annfeed/tokens.h"

/* Holds the buffers and statistics that epochs share. It has no threads of its own. */
typedef struct annfeed_loader annfeed_loader;

/* One pass, with its threads. In a forked child an inherited epoch can only be freed. */
typedef struct annfeed_epoch annfeed_epoch;

/* Belongs to the caller, who may write to it, and outlives its epoch and loader. */
typedef struct annfeed_batch annfeed_batch;

/* Makes the memory that batches are decoded into fit for a device to read, as cudaHostRegister
 * does. That memory is used again and again, so the calls are rare. They come from any thread, also
 * from several at once, and must not call the library. A forked child has none of that memory. */
typedef struct {
    /* Returns a ticket for `unpin`, or NULL to have the memory used as it is. */
    void *(*pin)(void *context, void *memory, size_t size);
    /* Before the memory is freed, which may be as late as its last batch is. */
    void (*unpin)(void *ticket, void *memory);
    void *context;
} annfeed_pinning;

/* For rows of (channels, height, width), or (height, width) alone; any further axes lie before the
 * height. The steps come in this order, and each row makes its own draws. */
typedef struct {
    const int64_t *channels; /* those to keep, in order; default: all */
    size_t channel_count;
    bool channels_last;  /* in the output too */
    int64_t crop_height; /* cut from a random place; default: the whole side */
    int64_t crop_width;
    bool center;          /* cut from the middle instead */
    bool flip_horizontal; /* each with a chance of one half */
    bool flip_vertical;
    bool turn; /* 0 to 3 quarter turns of a square */
} annfeed_images;

/* What is done to one matrix. Arrays that it points to are copied. */
typedef struct {
    /* In this order, a few batches ahead of the consumer. Repeats are summed first. The first two
     * give float64 from float64, and float32 from any other type. */
    double normalize_total; /* scale each row to this sum, counting genes that the source leaves
                               out; a row whose sum is 0 stays as it is */
    bool log1p;
    annfeed_dtype dtype; /* convert to float16, bfloat16, float32 or float64 */
    bool dense;

    /* Before all those, each molecule of a count stays with this chance; sparse rows keep the zeros
     * that result. With the second, each row draws its chance from between the two. */
    double thin;
    double thin_up_to;

    /* After log1p: (x - mean) / std, with one of each for each column of a dense output. A std of 0
     * or NaN counts as 1, and a mean of NaN as 0. A gene that the row's input lacks becomes 0. */
    const double *mean;
    const double *std;
    size_t scale_count;
    double missing_value; /* unless it is 0, a stored value that is scaled as if it were the mean */
    double clip;          /* then values are held between -clip and clip */

    /* With it, or with more than three axes, there is a mean and a std for each channel kept. */
    const annfeed_images *images;
} annfeed_transforms;

typedef struct {
    int threads;    /* default: annfeed_default_threads() */
    bool canonical; /* sort the indices of each sparse row and sum repeats */

    /* The commonest transforms of X, as in annfeed_transforms. */
    double normalize_total;
    bool log1p;
    annfeed_dtype dtype;
    bool dense;

    /* Further matrices, read row for row with X. Each has as many datasets as the source, with as
     * many rows. */
    annfeed_source *const *arrays;
    size_t array_count;

    /* Always read the matrices past the page cache, where the file system can. By default that is
     * done for data larger than memory, while the disk is fast. */
    bool direct_io;

    const char *const *array_names; /* the outputs' names for `arrays`; default: "arrays/0", ... */

    /* For batches that go on to a device. Column indices are uint16 if there are at most 65,536
     * columns. A batch's untransformed values are uint8 or uint16 if that holds each of them
     * exactly, and are otherwise of the output's type. Each matrix says what it has. */
    bool narrow;
    annfeed_pinning pinning; /* of all outputs but columns; default: none */

    bool buffered_io; /* never read past the page cache */

    /* One for X and then one for each of `arrays`, or NULL where that stays as it is. One for X
     * takes the place of the four fields above. */
    const annfeed_transforms *const *transforms;

    /* Or NULL. Their ids take the place of X, and their other two outputs follow the codes. */
    const annfeed_tokens *tokens;

    /* Add the output "measured": dense booleans of the shape of X, false where the row's input
     * lacks the gene. */
    bool measured;
} annfeed_loader_options;

/* One of the matrices that every batch has. */
typedef struct {
    const char *name;
    annfeed_matrix form; /* describes all its rows as batches hold them, after any transform */
    bool is_column;      /* a slice of one column of the window, which need not be aligned */
} annfeed_output;

typedef struct {
    int64_t rows; /* handed out, with any controls */
    int64_t batches;
    int64_t bytes_read;
    double wait_seconds;   /* the consumer waited in annfeed_epoch_wait and _next */
    double read_seconds;   /* summed over the threads */
    double decode_seconds; /* likewise: all their work but reading */
    int threads;
    const char *limited_by; /* "consumer", "reading" or "decoding"; a static string */
    bool direct_io;         /* whether the latest window was read past the page cache */
} annfeed_stats;

ANNFEED_API annfeed_status annfeed_loader_create(annfeed_source *source,
                                                 const annfeed_loader_options *options,
                                                 annfeed_loader **loader, annfeed_error *error);
ANNFEED_API void annfeed_loader_free(annfeed_loader *loader);

/* The outputs are "X", the arrays, and "codes/NAME" for each column of annfeed_source_codes, in
 * this order. NULL past the last. */
ANNFEED_API size_t annfeed_loader_output_count(const annfeed_loader *loader);
ANNFEED_API const annfeed_output *annfeed_loader_output(const annfeed_loader *loader, size_t index);

/* The form of X. */
ANNFEED_API annfeed_matrix annfeed_loader_matrix(const annfeed_loader *loader);

/* Totals over all epochs so far. */
ANNFEED_API annfeed_stats annfeed_loader_stats(const annfeed_loader *loader);

/* Starts on the plan's first windows. Without a plan, the caller submits the windows. */
ANNFEED_API annfeed_status annfeed_epoch_begin(annfeed_loader *loader, const annfeed_plan *plan,
                                               annfeed_epoch **epoch, annfeed_error *error);

/* For an epoch without a plan: true while it has room for another window. Submitting whenever it
 * is true, before each _wait or _next, keeps one window building behind the one being consumed. */
ANNFEED_API bool annfeed_epoch_has_room(const annfeed_epoch *epoch);

/* Queues a window whose batch b holds the next batch_sizes[b] of `rows`. Rows may repeat. */
ANNFEED_API annfeed_status annfeed_epoch_submit(annfeed_epoch *epoch, const int64_t *rows,
                                                const int64_t *batch_sizes, int64_t batch_count,
                                                annfeed_error *error);

/* For an epoch without a plan: the batches submitted from now on make their random draws from this
 * seed, and are numbered on from `next_batch`. Both are 0 at first. Give each epoch, rank and
 * worker a seed of its own. With a plan, the draws follow from its seed and epoch. */
ANNFEED_API void annfeed_epoch_seed(annfeed_epoch *epoch, uint64_t seed, int64_t next_batch);

/* Waits at most `seconds`; true once annfeed_epoch_next will return without waiting. */
ANNFEED_API bool annfeed_epoch_wait(annfeed_epoch *epoch, double seconds);

/* How many batches are ready and can be taken now without starting work on later ones. */
ANNFEED_API int64_t annfeed_epoch_at_hand(const annfeed_epoch *epoch);

/* Waits for the next batch, which is NULL when no window is left. An error is final: every later
 * call repeats it. */
ANNFEED_API annfeed_status annfeed_epoch_next(annfeed_epoch *epoch, annfeed_batch **batch,
                                              annfeed_error *error);

/* Stops and joins the threads. */
ANNFEED_API void annfeed_epoch_free(annfeed_epoch *epoch);

/* The batch's rows of that output of its loader; NULL past the last. Dense or CSR. Indices and row
 * pointers are both int32, or both int64 where that is too small; but see `narrow`. Each array
 * starts on a 64-byte boundary, unless the output is a column. Here nnz also counts the values of a
 * dense matrix. */
ANNFEED_API const annfeed_matrix *annfeed_batch_output(const annfeed_batch *batch, size_t index);

/* The outputs by their kind: X, and one of the loader's arrays, which is NULL past the last. */
ANNFEED_API const annfeed_matrix *annfeed_batch_matrix(const annfeed_batch *batch);
ANNFEED_API const annfeed_matrix *annfeed_batch_array(const annfeed_batch *batch, size_t index);

/* A code for each row, from that column of annfeed_source_codes; NULL past the last. */
ANNFEED_API const int64_t *annfeed_batch_codes(const annfeed_batch *batch, size_t column);

/* The number in the source of each of the batch's rows. */
ANNFEED_API const int64_t *annfeed_batch_rows(const annfeed_batch *batch);

/* The batch's controls, row for row, if its plan has any; else NULL. They are a batch with the same
 * outputs and window, which is freed with this one. */
ANNFEED_API const annfeed_batch *annfeed_batch_control(const annfeed_batch *batch);

/* A batch is a slice of its window, from position `offset` on; the first batch has offset 0. */
typedef struct {
    int64_t offset;
    int64_t row_count;        /* of the whole window */
    const int64_t *rows;      /* of the whole window */
    const annfeed_frame *obs; /* of the whole window; NULL when the source has no obs */
} annfeed_window;

ANNFEED_API annfeed_window annfeed_batch_window(const annfeed_batch *batch);
ANNFEED_API void annfeed_batch_free(annfeed_batch *batch);

#endif
