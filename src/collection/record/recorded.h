/* Holds a collection to the record in its root's attributes. */
#ifndef AF_COLLECTION_RECORD_RECORDED_H
#define AF_COLLECTION_RECORD_RECORDED_H

#include "dataset/file.h"

/* Adds the recorded datasets that the file lacks to `lost`, and moves those that are not recorded
 * from its names to its `unrecorded`. */
AF_MUST_USE annfeed_status af_compare_with_record(annfeed_file *file, json_object *attributes,
                                                  af_names *lost, annfeed_error *error);

/* Fails if the file has such datasets. */
AF_MUST_USE annfeed_status af_check_all_recorded(const annfeed_file *file, annfeed_error *error);

/* For an element with so many rows. Another number than the recorded one is damage, unless a tool
 * has rewritten or resized the dataset, obs and all. */
AF_MUST_USE annfeed_status af_check_recorded_rows(const annfeed_file *file, af_location location,
                                                  const char *element, int64_t rows,
                                                  annfeed_error *error);

#endif
