/* The classes of groupby: the distinct combinations of some obs columns, in sorted order. */
#ifndef AF_SHUFFLE_PLAN_CLASSES_H
#define AF_SHUFFLE_PLAN_CLASSES_H

#include "join/columns/frame.h"
#include "parallel/parallel.h"
#include "shuffle/inputs/kept_rows.h"

/* Without groupby there is one class. The zero value can be freed. */
typedef struct {
    const annfeed_table *obs; /* borrowed */
    size_t *columns;
    size_t column_count;
    af_dictionary keys;
    int32_t *ranks; /* of each key */
    int64_t count;
    int64_t *starts; /* by rank: the rows in earlier classes; then all rows */
} af_classes;

/* Reads the columns' kept rows once. Categories sort in their own order, missing values last. */
AF_MUST_USE annfeed_status af_classes_count(af_parallel *parallel, uint64_t memory,
                                            const annfeed_table *obs, const af_kept_rows *kept,
                                            annfeed_selection groupby, af_classes *classes,
                                            annfeed_error *error);

/* The rank of the class of each of a frame's first `count` rows. */
AF_MUST_USE annfeed_status af_classes_find(const af_classes *classes, const annfeed_frame *obs,
                                           int64_t count, af_buffer *scratch, int64_t *ranks,
                                           annfeed_error *error);
void af_classes_free(af_classes *classes);

#endif
