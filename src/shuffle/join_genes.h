/* The part of joining that settles the genes. */
#ifndef AF_SHUFFLE_JOIN_GENES_H
#define AF_SHUFFLE_JOIN_GENES_H

#include "shuffle/join.h"

/* Once the matrices are open: sets both gene spaces, and the maps of X, the layers and raw. */
AF_MUST_USE annfeed_status af_join_genes(const af_inputs *inputs,
                                         const annfeed_shuffle_options *options, af_join *join,
                                         af_names *warnings, annfeed_error *error);

#endif
