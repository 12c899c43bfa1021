/* The genes that each row's input measured, in a form that all threads can read. */
#ifndef AF_LOAD_TRANSFORM_MEASURED_SETS_H
#define AF_LOAD_TRANSFORM_MEASURED_SETS_H

#include "join/matrices/measured.h"

/* The zero value says that every row has every gene. It can be freed, as can what a failed call
 * leaves. */
typedef struct {
    af_measured found;
    uint8_t *bits; /* a bit for each set and gene; NULL if all of them would be set */
    size_t set_bytes;
} af_measured_sets;

/* The source has two dimensions. */
AF_MUST_USE annfeed_status af_measured_sets_open(const annfeed_source *source,
                                                 af_measured_sets *sets, annfeed_error *error);
void af_measured_sets_free(af_measured_sets *sets);

/* Notes each row's set in its slot. */
AF_MUST_USE annfeed_status af_measured_sets_read(af_reader *reader, const af_measured_sets *sets,
                                                 const af_row_request *request,
                                                 annfeed_error *error);

#endif
