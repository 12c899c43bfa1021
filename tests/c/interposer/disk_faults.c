#undef _FORTIFY_SOURCE /* which would define some of these functions itself */

#include "disk_faults.h"

#include <ctype.h>
#include <dlfcn.h>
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
#include <sys/uio.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/mount.h>
#define statvfs statfs
#define fstatvfs fstatfs
#define f_frsize f_bsize
#endif

/* For when this is preloaded; the C tests have their own. */
__attribute__((weak)) disk_fault_plan disk_faults;

/* Where fsync stops at the drive's cache, its line enters the log only when that is flushed. */
static struct {
    FILE *log;
    char *text;
    size_t size;
} unflushed;

__attribute__((constructor)) static void read_environment(void)
{
    const char *step = getenv("DISK_FAULT_KILL_AT");
    const char *log = getenv("DISK_FAULT_LOG");
    disk_faults.kills = step != NULL;
    disk_faults.step = step ? strtol(step, NULL, 10) : 0;
    disk_faults.path = getenv("DISK_FAULT_PATH");
    disk_faults.log = log ? fopen(log, "w") : NULL;
    disk_faults.folds_case = getenv("DISK_FAULT_FOLD_CASE") != NULL;
#ifdef F_FULLFSYNC
    unflushed.log = open_memstream(&unflushed.text, &unflushed.size);
#endif
}

static bool goes_wrong(const char *verb, const char *path, const char *source)
{
    bool is_sync = strcmp(verb, "sync") == 0;
    if (disk_faults.log)
        (void)fprintf(is_sync && unflushed.log ? unflushed.log : disk_faults.log, "%s\t%s\t%s\n",
                      verb, path, source);
    if ((disk_faults.kills && is_sync) || (disk_faults.path && !strstr(path, disk_faults.path)) ||
        ++disk_faults.steps_taken != disk_faults.step)
        return false;
    if (disk_faults.kills)
        (void)raise(SIGKILL);
    errno = ENOSPC;
    return true;
}

static bool goes_wrong_on(const char *verb, int descriptor)
{
    char target[PATH_MAX] = "";
    if (disk_faults.log || disk_faults.path) {
#ifdef F_GETPATH
        (void)fcntl(descriptor, F_GETPATH, target);
#else
        char entry[64];
        (void)snprintf(entry, sizeof entry, "/proc/self/fd/%d", descriptor);
        (void)!readlink(entry, target, sizeof target - 1);
#endif
    }
    return goes_wrong(verb, target, "");
}

static bool has_lower_case_twin(const char *path)
{
    if (!disk_faults.folds_case)
        return false;
    char twin[PATH_MAX];
    (void)snprintf(twin, sizeof twin, "%s", path);
    for (char *at = strrchr(twin, '/'); at && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return strcmp(twin, path) != 0 && faccessat(AT_FDCWD, twin, F_OK, 0) == 0;
}

typedef union {
    void *address;
    int (*control)(int descriptor, int request, ...);
    int (*lock)(int descriptor, int operation);
} real_function;

static real_function find_real(const char *name)
{
    return (real_function){dlsym(RTLD_NEXT, name)};
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int open(const char *path, int flags, ...)
{
    if (!(flags & O_CREAT))
        return openat(AT_FDCWD, path, flags);
    va_list arguments;
    va_start(arguments, flags);
    unsigned mode = va_arg(arguments, unsigned);
    va_end(arguments);
    return goes_wrong("create", path, "") ? -1 : openat(AT_FDCWD, path, flags, mode);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    struct iovec piece = {(void *)bytes, size};
    return goes_wrong_on("write", descriptor) ? -1 : pwritev(descriptor, &piece, 1, offset);
}

int access(const char *path, int mode)
{
    return has_lower_case_twin(path) ? 0 : faccessat(AT_FDCWD, path, mode, 0);
}

int mkdir(const char *path, mode_t mode)
{
    if (has_lower_case_twin(path))
        return 0;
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

#ifdef F_FULLFSYNC
int fcntl(int descriptor, int request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    long argument = va_arg(arguments, long);
    va_end(arguments);
    if (request == F_FULLFSYNC && disk_faults.log) {
        flockfile(unflushed.log);
        (void)fflush(unflushed.log);
        (void)fwrite(unflushed.text, 1, unflushed.size, disk_faults.log);
        (void)fseek(unflushed.log, 0, SEEK_SET);
        funlockfile(unflushed.log);
    }
    return find_real("fcntl").control(descriptor, request, argument);
}
#else
int sync_file_range(int descriptor, off_t offset, off_t size, unsigned flags)
{
    (void)descriptor, (void)offset, (void)size, (void)flags;
    return 0;
}
#endif

int flock(int descriptor, int operation)
{
    if (!disk_faults.lacks_locks)
        return find_real("flock").lock(descriptor, operation);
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
