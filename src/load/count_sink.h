/* Hands sparse rows of counts to a function on the decoder's thread, while they are in its cache.
 * They never reach their batch, in which they are then empty. */
#ifndef AF_LOAD_COUNT_SINK_H
#define AF_LOAD_COUNT_SINK_H

#include "load/window.h"

/* Whether the loader's X can have one: it is sparse, and handed out narrowed. */
bool af_can_sink_counts(const annfeed_loader *loader);

/* How many of a part's stored items go to the sink at a time, so that they stay in the cache; 0 if
 * a whole request does. */
int64_t af_sink_step(const annfeed_loader *loader, size_t part);

/* In place of af_narrow_read, for X. */
AF_MUST_USE annfeed_status af_sink_counts(const af_window *window, af_reader *reader,
                                          const af_row_request *request, af_row_format format,
                                          annfeed_error *error);

#endif
