#include "base/system.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/arithmetic.h"

const char *annfeed_version(void)
{
    return ANNFEED_VERSION;
}

int64_t af_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int af_environment_count(const char *name, int fallback)
{
    const char *text = getenv(name);
    if (!text)
        return fallback;
    char *end;
    long value = strtol(text, &end, 10);
    return *end == '\0' && value > 0 && value <= INT_MAX ? (int)value : fallback;
}

/* A control-group file holds "limit" or "quota period"; "max" and -1 mean that there is none. */
static int64_t read_limit(const char *root, const char *group, const char *name)
{
    char text[2 * PATH_MAX];
    (void)snprintf(text, sizeof text, "%s%s/%s", root, group, name);
    FILE *file = fopen(text, "re");
    if (!file)
        return INT64_MAX;
    bool has_line = fgets(text, sizeof text, file) != NULL;
    (void)fclose(file);
    char *rest = text;
    int64_t limit = has_line ? strtoll(text, &rest, 10) : 0;
    if (limit <= 0)
        return INT64_MAX;
    int64_t period = strtoll(rest, NULL, 10);
    return period > 0 ? af_divide_up(limit, period) : limit;
}

/* The tightest limit on this process's control group and its ancestors. `controller` is "" for
 * version 2 of control groups. */
static int64_t group_limit(const char *controller, const char *root, const char *name)
{
    int64_t limit = INT64_MAX;
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return limit;
    char marker[32];
    char line[PATH_MAX];
    (void)snprintf(marker, sizeof marker, ":%s:", controller);
    while (fgets(line, sizeof line, file)) {
        char *group = strstr(line, marker);
        if (!group)
            continue;
        group += strlen(marker);
        for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
            *end = '\0';
            limit = af_min(limit, read_limit(root, group, name));
        }
    }
    (void)fclose(file);
    return limit;
}

uint64_t af_memory_limit(void)
{
    int64_t limit = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (limit <= 0)
        limit = INT64_MAX;
    limit = af_min(limit, group_limit("", "/sys/fs/cgroup", "memory.max"));
    limit = af_min(limit, group_limit("memory", "/sys/fs/cgroup/memory", "memory.limit_in_bytes"));
    struct rlimit address_space;
    if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur < (uint64_t)limit)
        return address_space.rlim_cur;
    return (uint64_t)limit;
}

uint64_t annfeed_memory_limit(void)
{
    return af_memory_limit();
}

int annfeed_default_threads(void)
{
    int64_t machine = af_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
    int64_t allowed = machine;
#ifdef __linux__
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) == 0)
        allowed = CPU_COUNT(&set);
#endif
    allowed = af_min(allowed, group_limit("", "/sys/fs/cgroup", "cpu.max"));
    /* torchrun's ranks share one allowance. Slurm and MPI usually bind each rank to its own. */
    int64_t sharing = af_environment_count("LOCAL_WORLD_SIZE", 1);
    int64_t neighbours = af_environment_count("OMPI_COMM_WORLD_LOCAL_SIZE",
                                              af_environment_count("SLURM_NTASKS_PER_NODE", 1));
    return (int)af_max(af_min(allowed / sharing, machine / neighbours), 1);
}
