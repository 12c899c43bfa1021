/* To preload: makes the files below $RENUMBERED_FOLDER look as on a FUSE mount at its worst, with
 * new device and inode numbers each time that anyone looks. */
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int renumber(int result, const char *path, struct stat *facts)
{
    static atomic_uint count;
    const char *folder = getenv("RENUMBERED_FOLDER");
    if (result == 0 && folder && strncmp(path, folder, strlen(folder)) == 0)
        facts->st_ino = facts->st_dev = (unsigned long)getpid() << 32 | ++count;
    return result;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int stat(const char *restrict path, struct stat *restrict facts)
{
    return renumber(fstatat(AT_FDCWD, path, facts, 0), path, facts);
}

int lstat(const char *restrict path, struct stat *restrict facts)
{
    return renumber(fstatat(AT_FDCWD, path, facts, AT_SYMLINK_NOFOLLOW), path, facts);
}

int fstat(int descriptor, struct stat *facts)
{
    char entry[64];
    char target[PATH_MAX] = "";
    (void)snprintf(entry, sizeof entry, "/proc/self/fd/%d", descriptor);
    if (readlink(entry, target, sizeof target - 1) < 0)
        target[0] = '\0';
    return renumber(fstatat(descriptor, "", facts, AT_EMPTY_PATH), target, facts);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
