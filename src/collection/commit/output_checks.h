/* Which outputs a shuffle may write. These only look; a refusal is ANNFEED_ERROR_REFUSED. */
#ifndef AF_COLLECTION_COMMIT_OUTPUT_CHECKS_H
#define AF_COLLECTION_COMMIT_OUTPUT_CHECKS_H

#include "collection/commit/journal.h"
#include "collection/commit/root.h"

/* Before anything is made in the output. One with a work folder passes, since only the holder of
 * its lock can judge it. */
AF_MUST_USE annfeed_status af_check_output_path(const char *output, bool append,
                                                annfeed_error *error);

/* Passes a collection that this version knows, and a folder or group that is empty but for the
 * journals' work. */
AF_MUST_USE annfeed_status af_check_output_contents(const char *output, const af_root *root,
                                                    const af_journal *journals, size_t count,
                                                    annfeed_error *error);

/* Given such contents and a journal that is not committed. */
AF_MUST_USE annfeed_status af_check_may_write(const char *output, bool append, const af_root *root,
                                              const af_journal *journal, annfeed_error *error);

#endif
