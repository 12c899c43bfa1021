/* The obs of a dataset that comes from the caller's memory. */
#ifndef ANNFEED_OBS_H
#define ANNFEED_OBS_H

#include "annfeed/source.h"

typedef struct {
    const char *label;             /* names it in messages */
    size_t column_count;           /* of both lists, in which the row names come first */
    const annfeed_column *columns; /* `dtype` is not used */
    const annfeed_values *values;  /* `missing` counts in a nullable column only */
    bool codes_only;               /* batches get no obs from it */
} annfeed_obs;

/* Gives a matrix without obs a copy of this one, or replaces that copy. Sources made from then on
 * join it as they do a file's. No other thread may use the dataset meanwhile. */
ANNFEED_API annfeed_status annfeed_dataset_set_obs(annfeed_dataset *dataset, const annfeed_obs *obs,
                                                   annfeed_error *error);

/* Whether its obs has that column, chosen or not. */
ANNFEED_API annfeed_status annfeed_dataset_has_column(const annfeed_dataset *dataset,
                                                      const char *name, bool *has,
                                                      annfeed_error *error);

#endif
