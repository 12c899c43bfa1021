/* The items of a list that belong to the kept columns, as an array that holds none of them. */
#ifndef AF_TENX_KEPT_ITEMS_H
#define AF_TENX_KEPT_ITEMS_H

#include "array/tree.h"

/* Replaces `*array`, and takes over the view's places, also if this call fails. */
AF_MUST_USE annfeed_status af_keep_items(af_matrix_view view, int64_t kept, af_array **array,
                                         annfeed_error *error);

#endif
