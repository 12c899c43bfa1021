/* Hands a shuffle's matrices to the join, and settles the var that goes with the result. */
#ifndef AF_SHUFFLE_INPUTS_JOIN_MATRICES_H
#define AF_SHUFFLE_INPUTS_JOIN_MATRICES_H

#include "shuffle/inputs/joined.h"

/* Given `matrix_paths`, sets the matrices, the sources and the gene spaces. */
AF_MUST_USE annfeed_status af_join_matrices(const af_inputs *inputs,
                                            const annfeed_shuffle_options *options,
                                            af_parallel *parallel, af_joined *join,
                                            af_names *warnings, annfeed_error *error);

#endif
