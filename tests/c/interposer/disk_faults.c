#undef _FORTIFY_SOURCE /* which would define some of these functions itself */

#include "disk_faults.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* For when this is preloaded; the C tests have their own. */
__attribute__((weak)) disk_fault_plan disk_faults;

__attribute__((constructor)) static void read_environment(void)
{
    const char *step = getenv("DISK_FAULT_KILL_AT");
    const char *log = getenv("DISK_FAULT_LOG");
    disk_faults.kills = step != NULL;
    disk_faults.step = step ? strtol(step, NULL, 10) : 0;
    disk_faults.path = getenv("DISK_FAULT_PATH");
    disk_faults.log = log ? fopen(log, "w") : NULL;
}

static bool goes_wrong(const char *verb, const char *path, const char *source)
{
    if (disk_faults.log)
        (void)fprintf(disk_faults.log, "%s\t%s\t%s\n", verb, path, source);
    if ((disk_faults.kills && strcmp(verb, "sync") == 0) ||
        (disk_faults.path && !strstr(path, disk_faults.path)) ||
        ++disk_faults.steps_taken != disk_faults.step)
        return false;
    if (disk_faults.kills)
        (void)raise(SIGKILL);
    errno = ENOSPC;
    return true;
}

static bool goes_wrong_on(const char *verb, int descriptor)
{
    char target[PATH_MAX];
    ssize_t size = 0;
    if (disk_faults.log || disk_faults.path) {
        char entry[64];
        (void)snprintf(entry, sizeof entry, "/proc/self/fd/%d", descriptor);
        size = readlink(entry, target, sizeof target - 1);
    }
    target[size > 0 ? size : 0] = '\0';
    return goes_wrong(verb, target, "");
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int open(const char *path, int flags, ...)
{
    if (!(flags & O_CREAT))
        return openat(AT_FDCWD, path, flags);
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = va_arg(arguments, mode_t);
    va_end(arguments);
    return goes_wrong("create", path, "") ? -1 : openat(AT_FDCWD, path, flags, mode);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    struct iovec piece = {(void *)bytes, size};
    return goes_wrong_on("write", descriptor) ? -1 : pwritev(descriptor, &piece, 1, offset);
}

int mkdir(const char *path, mode_t mode)
{
    if (access(path, F_OK) != 0 && goes_wrong("folder", path, ""))
        return -1;
    return mkdirat(AT_FDCWD, path, mode);
}

int rename(const char *from, const char *to)
{
    return goes_wrong("rename", to, from) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char *path)
{
    return goes_wrong("remove", path, "") ? -1 : unlinkat(AT_FDCWD, path, 0);
}

int rmdir(const char *path)
{
    return goes_wrong("remove", path, "") ? -1 : unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}

int fsync(int descriptor)
{
    return goes_wrong_on("sync", descriptor) ? -1 : 0;
}

int sync_file_range(int descriptor, off_t offset, off_t size, unsigned flags)
{
    (void)descriptor, (void)offset, (void)size, (void)flags;
    return 0;
}

int flock(int descriptor, int operation)
{
    if (!disk_faults.lacks_locks)
        return (int)syscall(SYS_flock, descriptor, operation);
    errno = ENOLCK;
    return -1;
}

int statvfs(const char *restrict path, struct statvfs *restrict volume)
{
    int descriptor = openat(AT_FDCWD, path, O_RDONLY);
    if (descriptor < 0)
        return -1;
    int result = fstatvfs(descriptor, volume);
    (void)close(descriptor);
    if (disk_faults.free_bytes > 0) {
        volume->f_frsize = 1;
        volume->f_bavail = disk_faults.free_bytes;
    }
    return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
