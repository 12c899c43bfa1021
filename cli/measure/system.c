#include "measure/system.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "output/text.h"

#ifdef __APPLE__
#define RUSAGE_UNIT 1
#else
#define RUSAGE_UNIT 1024
#endif

/* On Linux getrusage is only a fallback, since it also counts what the parent held at the fork. */
int64_t cli_peak_memory(void)
{
    static const char label[] = "VmHWM:";
    int64_t bytes = 0;
    FILE *status = fopen("/proc/self/status", "r");
    if (status) {
        char line[256];
        while (fgets(line, sizeof line, status))
            if (strncmp(line, label, strlen(label)) == 0)
                bytes = strtoll(line + strlen(label), NULL, 10) * 1024;
        fclose(status);
    }
    struct rusage usage;
    if (bytes == 0 && getrusage(RUSAGE_SELF, &usage) == 0)
        bytes = usage.ru_maxrss * RUSAGE_UNIT;
    return bytes;
}

/* These two return 0 or an error number. */
static int drop_pages(int descriptor, size_t size)
{
#ifdef AF_POSIX
    void *pages = mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (pages == MAP_FAILED)
        return errno;
    int failure = msync(pages, size, MS_INVALIDATE) == 0 ? 0 : errno;
    munmap(pages, size);
    return failure;
#else
    (void)size;
    return posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
#endif
}

static int evict_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)place;
    if (kind != FTW_F || !S_ISREG(status->st_mode) || status->st_size == 0)
        return 0;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return errno;
    /* Pages not yet written would stay. A read-only file system has none, and may refuse. */
    fsync(descriptor);
    int failure = drop_pages(descriptor, (size_t)status->st_size);
    close(descriptor);
    return failure;
}

void cli_evict_paths(cli_paths paths)
{
    for (size_t i = 0; i < paths.count; i++) {
        if (cli_is_url(paths.items[i]))
            continue;
        int failure = nftw(paths.items[i], evict_file, CLI_OPEN_FOLDERS, 0);
        if (failure != 0)
            CLI_FAIL("%s: cannot drop it from the page cache: %s", paths.items[i],
                     strerror(failure < 0 ? errno : failure));
    }
}
