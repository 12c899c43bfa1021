/* The two folders that the workers of one run may write in, and nowhere else.
 *
 * Each attempt at a task has a folder of its own there, and the first to finish gives that the
 * task's name. Only the run itself moves a result to where it counts. No worker can make the two
 * folders again, so once they are revoked, whatever is still running fails without a trace. */
#ifndef AF_SHUFFLE_CLUSTER_WORKER_DIRS_H
#define AF_SHUFFLE_CLUSTER_WORKER_DIRS_H

#include "shuffle/passes/task.h"

/* The zero value can be freed. */
typedef struct {
    char *scratch;
    char *drafts; /* for datasets, which may belong on another file system */
} af_worker_dirs;

/* Makes the folders, under a new name, inside these two. */
AF_MUST_USE annfeed_status af_worker_dirs_grant(const char *scratch, const char *drafts,
                                                af_worker_dirs *dirs, annfeed_error *error);

/* Takes away all workers' folders inside these two. What cannot be removed now goes with the
 * temporary files. */
void af_worker_dirs_revoke(const char *scratch, const char *drafts);
void af_worker_dirs_free(af_worker_dirs *dirs);

/* One of its folders that this machine does not see, or NULL. */
const char *af_worker_dirs_missing(const af_worker_dirs *dirs);

/* Makes an empty folder for one attempt. The caller frees the path, also after a failure. */
AF_MUST_USE annfeed_status af_worker_dirs_begin_attempt(const af_worker_dirs *dirs,
                                                        af_shuffle_task task, char **attempt,
                                                        annfeed_error *error);

/* Publishes the attempt if its `status` is good and none was faster; else removes it. */
AF_MUST_USE annfeed_status af_worker_dirs_end_attempt(const af_worker_dirs *dirs,
                                                      af_shuffle_task task, const char *attempt,
                                                      annfeed_status status, annfeed_error *error);

/* Moves a published result, as if af_task_perform had been given `folder`. */
AF_MUST_USE annfeed_status af_worker_dirs_take_result(const af_worker_dirs *dirs,
                                                      af_shuffle_task task, const char *folder,
                                                      annfeed_error *error);

#endif
