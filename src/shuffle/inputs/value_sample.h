/* A glance at a matrix's values, for estimates and warnings. It depends on the values alone. */
#ifndef AF_SHUFFLE_INPUTS_VALUE_SAMPLE_H
#define AF_SHUFFLE_INPUTS_VALUE_SAMPLE_H

#include "anndata/matrix.h"
#include "parallel/parallel.h"

#define AF_PACKED_ENCODING ((af_encoding){{{.kind = AF_CODEC_PACKED}, AF_CRC32C}, 2})

typedef struct {
    uint64_t hash;
    double nonzeros;     /* in the whole matrix */
    double stored_bytes; /* that its values will take once compressed */
    double packed_bytes; /* and once packed */
    bool is_varied;      /* its rows differ, and it has two values besides zeros and NaN */
    bool has_fractions;
    bool has_whole_numbers_only; /* and not merely zeros */
} af_value_sample;

AF_MUST_USE annfeed_status af_sample_values(af_thread_tools *tools, const af_matrix *matrix,
                                            af_value_sample *sample, annfeed_error *error);

#endif
