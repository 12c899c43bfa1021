/* What the epochs of one loader share. */
#ifndef AF_LOAD_LOADER_H
#define AF_LOAD_LOADER_H

#include "load/narrow.h"
#include "load/slab.h"
#include "load/transform/stage.h"

/* About how many stored bytes are fetched for windows beyond the two that are decoded. */
#define AF_FETCH_AHEAD_BYTES (256 * AF_MIB)

typedef _Atomic int64_t af_counter;

/* A matrix that is read: X or a further array. */
typedef struct {
    annfeed_source *source;
    annfeed_transforms transforms;
    size_t matrix;      /* which of a batch's matrices it is read into */
    bool is_handed_out; /* whole, or as the indices of a stage's output */
    af_row_format format;
    af_narrowing narrowing;
    bool *is_kept; /* for each dataset: its chunks are so tall that they are decoded only once */
    af_totals *totals;         /* for each dataset, if the format wants them */
    af_measured_sets measured; /* if a stage needs them */
} af_loader_input;

struct af_annotations;

/* See count_sink.h. The row has uint16 indices and values, and that position in its window. */
typedef struct {
    void (*take)(void *context, const af_reader *reader, const struct af_annotations *window,
                 int64_t position, const af_row_slot *row);
    void *context;
} af_count_sink;

struct annfeed_loader {
    af_references references;
    annfeed_source *source; /* of X */
    annfeed_loader_options options;
    size_t input_count;
    af_loader_input *inputs;
    int64_t mean_row_bytes; /* of them all */
    size_t stage_count;
    af_stage *stages;
    bool draws; /* so each row needs a key */
    atomic_bool has_checked_rows;
    size_t output_count;
    annfeed_output *outputs;
    af_names names;      /* owns those of the outputs */
    size_t matrix_count; /* of a batch */
    af_count_sink sink;  /* may be set before the first epoch */

    af_slab_pool *slabs;
    af_slab_pool *transformed_slabs;
    uint64_t memory_limit;
    atomic_bool has_widened_cache;

    bool is_remote;      /* some dataset is */
    double stored_bytes; /* see af_guess_stored_bytes */
    atomic_bool fetches; /* for the latest window, other threads read for the decoders */
    af_counter fetched_window_bytes; /* of the latest one */
    af_counter watched_reads;        /* these two since the last window was arranged */
    af_counter slow_reads;
    af_counter readahead_windows; /* read ahead for this many more windows */

    af_counter rows;
    af_counter batches;
    af_counter bytes_read;
    af_counter wait_nanoseconds;
    af_counter consumer_nanoseconds; /* between being handed a batch and asking for the next */
    af_counter read_nanoseconds;
    af_counter work_nanoseconds;
};

static inline void af_count(af_counter *counter, int64_t amount)
{
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

/* Once the inputs have their sources: declares the stages and lists the outputs. */
AF_MUST_USE annfeed_status af_loader_plan_outputs(annfeed_loader *loader, annfeed_error *error);

/* Adds a decoder's reads, which it then starts to tally afresh, and its time at work. */
void af_loader_record_work(annfeed_loader *loader, af_read_tally *tally, int64_t nanoseconds);

/* Whether the next window should tell the store its ranges ahead of reading them. */
bool af_loader_should_read_ahead(annfeed_loader *loader);

/* Fails unless `windows` windows of `rows` rows and `bytes` bytes each fit in memory. */
AF_MUST_USE annfeed_status af_loader_check_memory(const annfeed_loader *loader, int windows,
                                                  int64_t rows, double bytes, annfeed_error *error);

#endif
