/* How well the labels in an obs column are mixed along the rows. */
#ifndef ANNFEED_MIXING_H
#define ANNFEED_MIXING_H

#include "annfeed/common.h"
#include "annfeed/file.h"

#define ANNFEED_MIXING_BLOCK 512
#define ANNFEED_MIXING_STRIP 64

typedef struct annfeed_mixing annfeed_mixing;

/* Labels are numbered by their place in `labels`. Missing values are one more label, numbered
 * labels.length. */
typedef struct {
    int64_t rows;
    annfeed_values labels; /* the categories, or the values as they first appear */
    const int64_t *counts; /* labels.length + 1 of them */

    /* The label entropy in bits of blocks of ANNFEED_MIXING_BLOCK neighbouring rows, averaged over
     * the rows, and its exact expectation under a uniform shuffle of the same labels. */
    double entropy;
    double uniform_entropy;

    /* The labels of evenly spaced rows, as they are and after one uniform shuffle. */
    int strip_length;
    int32_t strip[ANNFEED_MIXING_STRIP];
    int32_t uniform_strip[ANNFEED_MIXING_STRIP];
} annfeed_mixing_summary;

/* Streams a categorical, text, boolean or integer column with up to a million distinct values. */
ANNFEED_API annfeed_status annfeed_mixing_measure(const annfeed_file *file, const char *column,
                                                  annfeed_mixing **mixing, annfeed_error *error);
ANNFEED_API const annfeed_mixing_summary *annfeed_mixing_result(const annfeed_mixing *mixing);
ANNFEED_API void annfeed_mixing_free(annfeed_mixing *mixing);

#define ANNFEED_PROBE_ROWS 64

/* However many classes there are, a window of this many chunks is as varied as a large batch. */
#define ANNFEED_AMPLE_CHUNKS 1024

/* The labels, as numbers, of up to that many neighbouring rows; none if they are not known. */
typedef struct {
    const int32_t *labels;
    int64_t length;
} annfeed_probe;

/* How a loader draws from `rows` rows, which are more than a window's. */
typedef struct {
    int64_t chunk_size;
    int64_t window_rows;
    int64_t rows;
} annfeed_sampling;

typedef struct {
    /* Most probes hold a single label, and not all the same one. Shuffled rows do not give both,
     * however uneven their classes are. */
    bool has_runs;
    bool runs_differ;
    int64_t classes; /* an estimate; one alone needs no mixing, and counts as none */
    bool is_badly_mixed;
    int64_t advised_chunk_size;
    int64_t advised_preload_nchunks;
} annfeed_mixing_verdict;

/* Whether a loader's batches will be mixed, from a few dozen probes at random rows. */
ANNFEED_API annfeed_mixing_verdict annfeed_mixing_judge(const annfeed_probe *probes, size_t count,
                                                        annfeed_sampling sampling);

#endif
