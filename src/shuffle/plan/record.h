/* Makes the record of a shuffle; see collection/record/schema.h. */
#ifndef AF_SHUFFLE_PLAN_RECORD_H
#define AF_SHUFFLE_PLAN_RECORD_H

#include "shuffle/inputs/joined.h"

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    json_object *entry;
    size_t *first_entries; /* where each input begins in its list of inputs, then the end */
} af_new_record;

AF_MUST_USE annfeed_status af_new_record_make(const af_inputs *inputs, const af_joined *join,
                                              const annfeed_shuffle_options *options,
                                              int64_t dataset_rows, af_parallel *parallel,
                                              af_new_record *record, annfeed_error *error);

/* The rows in a dataset of the collection that is appended to; 0 if that leaves it open. */
int64_t af_base_dataset_rows(const af_inputs *inputs, json_object *base_entry);

void af_new_record_free(af_new_record *record);

#endif
