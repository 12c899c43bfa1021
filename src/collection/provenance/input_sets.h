/* Collections of 0.1.0 and 0.2.0 record a set of measured genes for each input, not each row. */
#ifndef AF_COLLECTION_PROVENANCE_INPUT_SETS_H
#define AF_COLLECTION_PROVENANCE_INPUT_SETS_H

#include "dataset/dataset.h"

/* The zero value knows no row. It can be freed, as can what a failed call leaves. */
typedef struct {
    af_dataframe *obs; /* with src_path alone */
    int32_t *sets;     /* for each of its categories */
} af_input_sets;

/* For a dataset of a collection. */
AF_MUST_USE annfeed_status af_input_sets_open(const annfeed_dataset *dataset, af_input_sets *sets,
                                              annfeed_error *error);

/* Writes the row of uns/annfeed/measured for each of these ascending rows, or -1. */
AF_MUST_USE annfeed_status af_input_sets_read(af_reader *reader, const af_input_sets *sets,
                                              const int64_t *rows, int64_t count, int32_t *numbers,
                                              annfeed_error *error);
void af_input_sets_free(af_input_sets *sets);

#endif
