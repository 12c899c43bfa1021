#include "measure/system.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "output/text.h"

double cli_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* On Linux getrusage is only a fallback, since it also counts what the parent held at the fork. */
int64_t cli_peak_memory(void)
{
    static const char label[] = "VmHWM:";
    int64_t kibibytes = 0;
    FILE *status = fopen("/proc/self/status", "r");
    if (status) {
        char line[256];
        while (fgets(line, sizeof line, status))
            if (strncmp(line, label, strlen(label)) == 0)
                kibibytes = strtoll(line + strlen(label), NULL, 10);
        fclose(status);
    }
    struct rusage usage;
    if (kibibytes == 0 && getrusage(RUSAGE_SELF, &usage) == 0)
        kibibytes = usage.ru_maxrss;
    return kibibytes * 1024;
}

static int drop_pages(int descriptor)
{
#ifdef POSIX_FADV_DONTNEED
    /* Pages that are not yet written would stay. A read-only file system has none and may refuse.
     */
    fdatasync(descriptor);
    return posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
#else
    (void)descriptor;
    return ENOTSUP;
#endif
}

/* Returns 0 or an error number. */
static int evict_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)place;
    if (kind != FTW_F || !S_ISREG(status->st_mode))
        return 0;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return errno;
    int failure = drop_pages(descriptor);
    close(descriptor);
    return failure;
}

bool cli_evict_paths(cli_paths paths)
{
    for (size_t i = 0; i < paths.count; i++) {
        int failure = nftw(paths.items[i], evict_file, CLI_OPEN_FOLDERS, 0);
        if (failure != 0) {
            cli_complain("%s: cannot drop it from the page cache: %s", paths.items[i],
                         strerror(failure < 0 ? errno : failure));
            return false;
        }
    }
    return true;
}
