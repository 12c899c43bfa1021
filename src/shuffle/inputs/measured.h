/* What a shuffle adds to the sets of genes that its inputs measured. */
#ifndef AF_SHUFFLE_INPUTS_MEASURED_H
#define AF_SHUFFLE_INPUTS_MEASURED_H

#include "anndata/write/metadata.h"
#include "join/matrices/measured.h"
#include "shuffle/inputs/inputs.h"

AF_MUST_USE annfeed_status af_measured_plan(const af_inputs *inputs, const annfeed_source *x,
                                            af_reader *reader, af_measured *measured,
                                            annfeed_error *error);

/* Once rows are dropped: ranks the genes that only those rows lacked, after the other `shared`. */
AF_MUST_USE annfeed_status af_measured_widen_shared(const af_inputs *inputs, af_reader *reader,
                                                    af_measured *measured, af_values *shared,
                                                    annfeed_error *error);

/* Writes the table of the sets and adds it to `nodes`, unless it is empty. */
AF_MUST_USE annfeed_status af_measured_write(const af_measured *measured, const char *matrix,
                                             af_destination to, af_names *nodes,
                                             annfeed_error *error);

#endif
