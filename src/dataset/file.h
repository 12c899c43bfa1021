/* Finds the AnnData objects at a path. */
#ifndef AF_DATASET_FILE_H
#define AF_DATASET_FILE_H

#include "collection/record/listing.h"

/* Opens the store if there is one, and else the path. */
AF_MUST_USE annfeed_status af_file_open(annfeed_store *store, const char *path,
                                        annfeed_folders allowed, annfeed_file **file,
                                        annfeed_error *error);

/* The same, but recorded datasets that are missing are added to `lost`, and neither they nor
 * unrecorded ones are an error. A MuData object is left as it is stored. */
AF_MUST_USE annfeed_status af_file_open_damaged(annfeed_store *store, const char *path,
                                                annfeed_folders allowed, af_names *lost,
                                                annfeed_file **file, annfeed_error *error);

/* If the file is a MuData object, its one dataset becomes the view of it; see mudata/view.h. */
AF_MUST_USE annfeed_status af_file_view_mudata(annfeed_file *file, annfeed_error *error);

/* Fails unless `dataset` is one of the file's, and is there. */
AF_MUST_USE annfeed_status af_file_locate(const annfeed_file *file, size_t dataset,
                                          af_location *location, annfeed_error *error);

/* For an element with so many rows. Another number than the recorded one is damage, unless a tool
 * has rewritten or resized the dataset, obs and all. */
AF_MUST_USE annfeed_status af_check_recorded_rows(const annfeed_file *file, af_location location,
                                                  const char *element, int64_t rows,
                                                  annfeed_error *error);

#endif
