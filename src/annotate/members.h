/* The members that a change adds to a dataset: their names, and what the dataset says of them. */
#ifndef AF_ANNOTATE_MEMBERS_H
#define AF_ANNOTATE_MEMBERS_H

#include "annfeed/row_stream.h"
#include "array/zarr/change.h"
#include "dataset/file.h"

/* Sets the change's group and names by a stream's first block, and refuses names that the
 * collection cannot take. */
AF_MUST_USE annfeed_status af_name_members(const annfeed_file *file, const annfeed_row_block *block,
                                           bool overwrite, af_change *change, annfeed_error *error);

/* For a store, which keeps the old files: refuses a matrix whose chunks would need a folder where
 * those of the replaced one are files, or the reverse. */
AF_MUST_USE annfeed_status af_check_same_dimensions(const annfeed_file *file,
                                                    const annfeed_row_block *block,
                                                    annfeed_error *error);

/* For a dataset whose new members lie in `folder`: stamps them, and writes there the documents that
 * must change with them. */
AF_MUST_USE annfeed_status af_enter_members(const annfeed_file *file, af_location dataset,
                                            const af_change *change, const char *folder,
                                            annfeed_error *error);

#endif
