/* Settles which rows of the new inputs a shuffle keeps. */
#ifndef AF_SHUFFLE_CHOICE_CHOICE_H
#define AF_SHUFFLE_CHOICE_CHOICE_H

#include "shuffle/inputs/joined.h"

bool af_chooses_rows(const annfeed_shuffle_options *options);

/* Sets the inputs' `kept` and `starts`, and adds an annfeed_dropped_rows to `dropped` for each rule
 * and input that it dropped rows from. */
AF_MUST_USE annfeed_status af_choose_rows(af_inputs *inputs, const af_joined *join,
                                          const annfeed_shuffle_options *options,
                                          af_parallel *parallel, af_buffer *dropped,
                                          annfeed_error *error);

/* Leaves the result in the scratch folder, so that workers need not read the inputs for it. */
AF_MUST_USE annfeed_status af_choice_write(const af_inputs *inputs, const char *scratch,
                                           annfeed_error *error);
AF_MUST_USE annfeed_status af_choice_read(af_inputs *inputs, const char *scratch,
                                          annfeed_error *error);

/* As in a subset of an AnnData, obs loses the categories that no kept row has. Those of a
 * collection that is appended to stay, and so do their codes. */
AF_MUST_USE annfeed_status af_drop_unused_categories(const af_inputs *inputs, annfeed_table *obs,
                                                     af_parallel *parallel, annfeed_error *error);

#endif
