#include "measure/system.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "output/text.h"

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

/* Returns 0 or an error number. */
static int evict_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)place;
    if (kind != FTW_F || !S_ISREG(status->st_mode))
        return 0;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return errno;
    /* Pages not yet written would stay. A read-only file system has none, and may refuse. */
    fdatasync(descriptor);
    int failure = posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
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
