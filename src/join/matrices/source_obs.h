/* The obs and the codes of a source. */
#ifndef AF_JOIN_MATRICES_SOURCE_OBS_H
#define AF_JOIN_MATRICES_SOURCE_OBS_H

#include "join/matrices/source.h"

/* Sets `obs` and `codes` from the source's datasets and starts, and adds to its warnings. */
AF_MUST_USE annfeed_status af_source_join_obs(annfeed_source *source, annfeed_selection codes,
                                              annfeed_error *error);

#endif
