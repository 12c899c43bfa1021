/* What users added to the datasets of a collection, and which does not move with the rows: uns,
 * varm, varp, attributes, and any other members and files. An append gives each new dataset all
 * that any old one had. */
#ifndef AF_SHUFFLE_APPEND_ADDITIONS_H
#define AF_SHUFFLE_APPEND_ADDITIONS_H

#include "shuffle/append/additions_survey.h"
#include "shuffle/inputs/joined.h"

typedef struct {
    af_buffer list; /* for af_addition_list_free, also after a failure */
    uint64_t bytes; /* that each dataset gains */
    af_tree *old;   /* borrowed from the inputs */
} af_additions;

/* Only reads. Refuses what cannot be kept, and datasets that disagree. */
AF_MUST_USE annfeed_status af_additions_find(const af_inputs *inputs, const af_joined *join,
                                             af_parallel *parallel, af_additions *additions,
                                             annfeed_error *error);

/* Into the folder of a new dataset that is otherwise complete. */
AF_MUST_USE annfeed_status af_additions_write(const af_additions *additions, af_parallel *parallel,
                                              const char *folder, annfeed_error *error);

#endif
