#include "collection/commit/output_lock.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/random.h"
#include "base/system.h"
#include "collection/record/schema.h"

enum {
    MAX_ATTEMPTS = 8,
    LEAST_PAUSE_NANOSECONDS = 100000000,
};

/* Where the output lies while it is put together or taken apart. The name is the same each time, so
 * that the next run takes up what a killed one left. NULL when out of memory. */
static char *temporary_path(const char *output)
{
    char *copy = af_copy_string(output);
    if (!copy)
        return NULL;
    af_disk_place place = af_disk_split(copy);
    uint64_t hash = af_hash(0, af_text_bytes(place.name));
    char *path = af_format("%s/" AF_WORK_FOLDER "-%016" PRIx64, place.folder, hash);
    free(copy);
    return path;
}

static annfeed_status create_output(const char *output, af_output_lock *lock, annfeed_error *error)
{
    annfeed_status status;
    char *temporary;
    AF_TRY(AF_KEEP(temporary, temporary_path(output), error));
    AF_CHECK(af_disk_make_folder(temporary, AF_WORK_FOLDER, error));
    AF_CHECK(af_disk_rename("", temporary, output, error));
    lock->created = true;
done:
    /* If the output is there all the same, another writer was faster. */
    if (status != ANNFEED_OK && af_disk_remove(temporary, "", NULL) == ANNFEED_OK &&
        access(output, F_OK) == 0)
        status = ANNFEED_OK;
    free(temporary);
    return status;
}

static annfeed_status fail_locked(const char *output, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_REFUSED,
                   "%s: another shuffle is writing it; wait for that one to end", output);
}

/* For mounts that renumber even an open file: a date given to the descriptor shows under the name
 * only if both are one file. */
static bool shows_new_date(const af_disk_file *file)
{
    /* An even number of seconds, since FAT keeps no others. */
    time_t date =
        1000000000 + 2 * af_random_below((uint64_t)getpid(), (uint64_t)af_nanoseconds(), 1 << 28);
    struct stat named;
    return futimens(file->descriptor, (struct timespec[]){{date, 0}, {date, 0}}) == 0 &&
           stat(file->path, &named) == 0 && named.st_mtime == date;
}

/* The last holder removes the file, and a lock on a removed file keeps nobody out. */
static annfeed_status check_in_place(const af_disk_file *file, annfeed_error *error)
{
    struct stat opened;
    struct stat named;
    if (fstat(file->descriptor, &opened) != 0 || stat(file->path, &named) != 0)
        return af_disk_fail(errno == ESTALE ? ENOENT : errno, "lock", file->path, error);
    return (opened.st_dev == named.st_dev && opened.st_ino == named.st_ino) || shows_new_date(file)
               ? ANNFEED_OK
               : af_disk_fail(ENOENT, "lock", file->path, error);
}

/* Who has written their name into the lock file; no process if nobody. */
typedef struct {
    char host[256];
    int64_t process;
} holder;

/* Opens the file anew, so that a network file system gives what another machine wrote. */
static annfeed_status read_holder(const char *path, holder *found, annfeed_error *error)
{
    *found = (holder){0};
    FILE *file = fopen(path, "rbe");
    if (!file)
        return af_disk_fail(errno, "lock", path, error);
    if (fread(found, sizeof *found, 1, file) != 1)
        *found = (holder){0};
    (void)fclose(file);
    found->host[sizeof found->host - 1] = '\0';
    return ANNFEED_OK;
}

/* Only a process on this machine can be known to have ended. */
static bool is_gone(const holder *other, const holder *self)
{
    return other->process <= 0 || (strcmp(other->host, self->host) == 0 &&
                                   kill((pid_t)other->process, 0) != 0 && errno == ESRCH);
}

/* For a file system without locks. Of writers that start together, the last to sign goes on. */
static annfeed_status sign(const char *output, af_output_lock *lock, annfeed_error *error)
{
    const af_disk_file *file = &lock->file;
    holder found, self = {.process = getpid()};
    (void)gethostname(self.host, sizeof self.host - 1);
    int64_t start = af_nanoseconds();
    AF_TRY(read_holder(file->path, &found, error));
    if (is_gone(&found, &self)) {
        AF_TRY(af_disk_write(file, 0, (af_bytes){(const uint8_t *)&self, sizeof self}, error));
        if (fsync(file->descriptor) != 0)
            return af_disk_fail(errno, "lock", file->path, error);
        int64_t pause = af_max(5 * (af_nanoseconds() - start), LEAST_PAUSE_NANOSECONDS);
        (void)nanosleep(&(struct timespec){pause / 1000000000, pause % 1000000000}, NULL);
        AF_TRY(read_holder(file->path, &found, error));
        lock->is_signed = found.process == self.process && strcmp(found.host, self.host) == 0;
    }
    return lock->is_signed
               ? ANNFEED_OK
               : af_fail(error, ANNFEED_ERROR_REFUSED,
                         "%s: another shuffle, process %" PRId64 " on %s, is writing it; wait for "
                         "that one or, if it has ended, delete %s",
                         output, found.process, found.host, file->path);
}

static annfeed_status lock_file(const char *output, af_output_lock *lock, annfeed_error *error)
{
    if (flock(lock->file.descriptor, LOCK_EX | LOCK_NB) == 0)
        return ANNFEED_OK;
    int number = errno;
    if (number == EWOULDBLOCK || number == EACCES)
        return fail_locked(output, error);
    if (number != ENOLCK && number != ENOSYS && number != ENOTSUP && number != EINVAL)
        return af_disk_fail(number, "lock", lock->file.path, error);
    return sign(output, lock, error);
}

/* ANNFEED_ERROR_NOT_FOUND means that a writer who was leaving took something away meanwhile. */
static annfeed_status try_to_take(const char *output, af_output_lock *lock, annfeed_error *error)
{
    if (access(output, F_OK) != 0)
        AF_TRY(create_output(output, lock, error));
    lock->folder = realpath(output, NULL);
    if (!lock->folder)
        return af_disk_fail(errno, "find", output, error);
    AF_TRY(AF_KEEP(lock->work, af_path_join(lock->folder, AF_WORK_FOLDER), error));
    AF_TRY(af_disk_make_folder(lock->work, "", error));
    AF_TRY(af_disk_open(lock->work, AF_LOCK_FILE, false, &lock->file, error));
    AF_TRY(lock_file(output, lock, error));
    return check_in_place(&lock->file, error);
}

annfeed_status af_output_lock_take(const char *output, af_output_lock *lock, annfeed_error *error)
{
    annfeed_status status = ANNFEED_ERROR_NOT_FOUND;
    for (int i = 0; i < MAX_ATTEMPTS && status == ANNFEED_ERROR_NOT_FOUND; i++) {
        status = try_to_take(output, lock, error);
        if (status != ANNFEED_OK)
            af_output_lock_release(lock);
    }
    return status;
}

static annfeed_status make_private(const char *folder, annfeed_error *error)
{
    struct stat facts;
    if ((mkdir(folder, S_IRWXU) != 0 && errno != EEXIST) || lstat(folder, &facts) != 0)
        return af_disk_fail(errno, "make the folder", folder, error);
    if (!S_ISDIR(facts.st_mode) || facts.st_uid != geteuid() ||
        (facts.st_mode & (S_IWGRP | S_IWOTH)))
        return af_fail(error, ANNFEED_ERROR_REFUSED,
                       "%s is not a folder that this user alone can write to; remove it, or give "
                       "another tmp_dir",
                       folder);
    return ANNFEED_OK;
}

annfeed_status af_output_lock_make_stand_in(const char *name, const char *tmp_dir, char **folder,
                                            annfeed_error *error)
{
    const char *parent = tmp_dir ? tmp_dir : getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    uint64_t hash = af_hash(geteuid(), af_text_bytes(name));
    AF_TRY(AF_KEEP(*folder, af_format("%s/annfeed-store-%016" PRIx64, parent, hash), error));
    AF_TRY(af_disk_make_folder(parent, "", error));
    return make_private(*folder, error);
}

annfeed_status af_output_lock_remove_work_folder(af_output_lock *lock, annfeed_error *error)
{
    AF_TRY(af_disk_remove(lock->work, AF_LOCK_FILE, error));
    /* On NFS an open file keeps its folder from being empty. */
    AF_TRY(af_disk_close(&lock->file, error));
    return af_disk_remove_if_empty(lock->work, error);
}

annfeed_status af_output_lock_remove_output(af_output_lock *lock, annfeed_error *error)
{
    annfeed_status status;
    char *temporary;
    AF_TRY(AF_KEEP(temporary, temporary_path(lock->folder), error));
    AF_CHECK(af_disk_rename("", lock->folder, temporary, error));
    af_disk_close(&lock->file, NULL);
    status = af_disk_remove(temporary, "", error);
done:
    free(temporary);
    return status;
}

void af_output_lock_release(af_output_lock *lock)
{
    if (lock->is_signed && lock->file.path && ftruncate(lock->file.descriptor, 0) != 0)
        (void)unlink(lock->file.path);
    /* Closing would not be enough if a child that was forked meanwhile shares the descriptor. */
    if (lock->file.path)
        (void)flock(lock->file.descriptor, LOCK_UN);
    af_disk_close(&lock->file, NULL);
    free(lock->folder);
    free(lock->work);
    *lock = (af_output_lock){0};
}
