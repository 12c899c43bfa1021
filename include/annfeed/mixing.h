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

#endif
