#include "shuffle/cluster/worker_dirs.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "shuffle/plan/settings.h"
#include "store/disk.h"

#define WORKER_DIRS "tasks"

enum {
    REMOVAL_TRIES = 3 /* a call that a worker had begun before the renaming may still add a file */
};

static annfeed_status grant(const char *parent, char **folder, annfeed_error *error)
{
    AF_TRY(AF_KEEP(*folder,
                   af_format("%s/" WORKER_DIRS "/%" PRIx64 AF_DISK_GRANT, parent, af_fresh_seed()),
                   error));
    return af_disk_make_folder(*folder, "", error);
}

annfeed_status af_worker_dirs_grant(const char *scratch, const char *drafts, af_worker_dirs *dirs,
                                    annfeed_error *error)
{
    AF_TRY(grant(scratch, &dirs->scratch, error));
    return grant(drafts, &dirs->drafts, error);
}

/* Renamed first, so that no worker sees, or publishes, an attempt that has lost some files. */
static void revoke_in(const char *parent)
{
    char *granted = af_path_join(parent, WORKER_DIRS);
    char *revoked = af_format("%s/revoked-%" PRIx64, parent, af_fresh_seed());
    bool is_left = granted && revoked && access(granted, F_OK) == 0 &&
                   af_disk_rename("", granted, revoked, NULL) == ANNFEED_OK;
    for (int tries = 0; is_left && tries < REMOVAL_TRIES; tries++)
        is_left = af_disk_remove(revoked, "", NULL) != ANNFEED_OK;
    free(granted);
    free(revoked);
}

void af_worker_dirs_revoke(const char *scratch, const char *drafts)
{
    revoke_in(scratch);
    revoke_in(drafts);
}

void af_worker_dirs_free(af_worker_dirs *dirs)
{
    free(dirs->scratch);
    free(dirs->drafts);
    *dirs = (af_worker_dirs){0};
}

const char *af_worker_dirs_missing(const af_worker_dirs *dirs)
{
    if (access(dirs->scratch, F_OK) != 0)
        return dirs->scratch;
    return access(dirs->drafts, F_OK) != 0 ? dirs->drafts : NULL;
}

static const char *folder_for(const af_worker_dirs *dirs, af_shuffle_task task)
{
    return task.phase == AF_WRITING ? dirs->drafts : dirs->scratch;
}

annfeed_status af_worker_dirs_begin_attempt(const af_worker_dirs *dirs, af_shuffle_task task,
                                            char **attempt, annfeed_error *error)
{
    AF_TRY(AF_KEEP(*attempt,
                   af_format("%s/attempt-%" PRIx64, folder_for(dirs, task), af_fresh_seed()),
                   error));
    return af_disk_make_folder(*attempt, "", error);
}

annfeed_status af_worker_dirs_end_attempt(const af_worker_dirs *dirs, af_shuffle_task task,
                                          const char *attempt, annfeed_status status,
                                          annfeed_error *error)
{
    char *result = NULL;
    if (status != ANNFEED_OK)
        goto done;
    AF_CHECK(AF_KEEP(result, af_path_join(folder_for(dirs, task), af_task_name(task).text), error));
    if (rename(attempt, result) != 0 && errno != ENOTEMPTY && errno != EEXIST)
        status = af_disk_fail(errno, "create", result, error);
done:
    free(result);
    annfeed_status removed = af_disk_remove(attempt, "", status == ANNFEED_OK ? error : NULL);
    return status == ANNFEED_OK ? removed : status;
}

annfeed_status af_worker_dirs_take_result(const af_worker_dirs *dirs, af_shuffle_task task,
                                          const char *folder, annfeed_error *error)
{
    af_result_name name = af_task_name(task);
    const char *inner = task.phase == AF_WRITING ? "" : name.text;
    char *attempt = af_path_join(folder_for(dirs, task), name.text);
    char *source = attempt ? af_path_join(attempt, inner) : NULL;
    char *target = af_path_join(folder, inner);
    annfeed_status status;
    AF_CHECK(source && target ? ANNFEED_OK : af_fail_memory(error));
    AF_CHECK(af_disk_remove(target, "", error));
    status = af_disk_rename("", source, target, error);
done:
    free(attempt);
    free(source);
    free(target);
    return status;
}
