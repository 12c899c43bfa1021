/* A writer's exclusive lock on an output folder: the work folder in it, and the lock file there. */
#ifndef AF_COLLECTION_COMMIT_OUTPUT_LOCK_H
#define AF_COLLECTION_COMMIT_OUTPUT_LOCK_H

#include "store/disk.h"

#define AF_LOCK_FILE "lock"

/* The zero value holds nothing. */
typedef struct {
    char *folder; /* the output's real path */
    char *work;
    bool created; /* the output did not exist */
    af_disk_file file;
    bool is_signed; /* the file system has no locks, so the file names this process instead */
} af_output_lock;

/* Makes what is missing of the output and its work folder. A new output never appears without its
 * work folder, which marks it as ours. Another writer's lock is ANNFEED_ERROR_REFUSED. */
AF_MUST_USE annfeed_status af_output_lock_take(const char *output, af_output_lock *lock,
                                               annfeed_error *error);

/* Makes the local folder that stands in for the store of that name, in `tmp_dir` or, if that is
 * NULL, in the system's. One that another user owns or can write to is refused. */
AF_MUST_USE annfeed_status af_output_lock_make_stand_in(const char *name, const char *tmp_dir,
                                                        char **folder, annfeed_error *error);

/* These two need the lock, and end its protection. The work folder goes only if it holds nothing
 * else; the output goes with all it holds. */
annfeed_status af_output_lock_remove_work_folder(af_output_lock *lock, annfeed_error *error);
annfeed_status af_output_lock_remove_output(af_output_lock *lock, annfeed_error *error);

void af_output_lock_release(af_output_lock *lock);

#endif
