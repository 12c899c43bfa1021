/* How the collection that is appended to is laid out, which the append keeps. */
#ifndef AF_SHUFFLE_APPEND_BASE_LAYOUT_H
#define AF_SHUFFLE_APPEND_BASE_LAYOUT_H

#include "shuffle/plan/job.h"

/* Sets `layout` to a JSON object for the caller to release, also on failure. It has what the
 * record's "layout" has, and "groupby". What the record, which may be NULL, does not say is told
 * from the stored arrays. */
AF_MUST_USE annfeed_status af_base_layout_find(const annfeed_shuffle_input *base,
                                               json_object *record,
                                               const annfeed_shuffle_options *options,
                                               json_object **layout, annfeed_error *error);

#endif
