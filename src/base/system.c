#include "base/system.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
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

FILE *af_open_system_file(const char *folder, const char *name)
{
    char path[PATH_MAX];
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path;
    return fits ? fopen(path, "re") : NULL;
}

/* The first or second number in a control group's file. INT64_MAX for "max", -1 or no file. */
static int64_t read_number(const char *folder, const char *name, int position)
{
    FILE *file = af_open_system_file(folder, name);
    if (!file)
        return INT64_MAX;
    char text[64];
    char *rest = fgets(text, sizeof text, file);
    (void)fclose(file);
    int64_t number = 0;
    for (int i = 0; rest && i <= position; i++)
        number = strtoll(rest, &rest, 10);
    return number > 0 ? number : INT64_MAX;
}

static bool lists(const char *controllers, const char *controller)
{
    char list[PATH_MAX];
    char item[32];
    (void)snprintf(list, sizeof list, ",%s,", controllers);
    (void)snprintf(item, sizeof item, ",%s,", controller);
    return strstr(list, item) != NULL;
}

/* The tightest limit on this process's control group and its ancestors. `controller` is "" for
 * version 2 of control groups. A container may see its own group as the top one. */
static int64_t group_limit(const char *root, const char *controller,
                           int64_t (*limit_in)(const char *folder))
{
    int64_t limit = INT64_MAX;
    FILE *file = af_open_system_file(root, "proc/self/cgroup");
    if (!file)
        return limit;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *group = line; /* the line is number:controllers:group */
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (!group || !lists(controllers, controller))
            continue;
        for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
            *end = '\0';
            char folder[2 * PATH_MAX];
            (void)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controller, group);
            limit = af_min(limit, limit_in(folder));
        }
    }
    (void)fclose(file);
    return limit;
}

static int64_t cores_in(const char *folder)
{
    int64_t quota = read_number(folder, "cpu.max", 0);
    int64_t period = read_number(folder, "cpu.max", 1);
    if (quota == INT64_MAX) {
        quota = read_number(folder, "cpu.cfs_quota_us", 0);
        period = read_number(folder, "cpu.cfs_period_us", 0);
    }
    return quota == INT64_MAX || period == INT64_MAX ? INT64_MAX : af_divide_up(quota, period);
}

static int64_t memory_in(const char *folder)
{
    return af_min(read_number(folder, "memory.max", 0),
                  read_number(folder, "memory.limit_in_bytes", 0));
}

int64_t af_group_cores(const char *root)
{
    return af_min(group_limit(root, "", cores_in), group_limit(root, "cpu", cores_in));
}

int64_t af_group_memory(const char *root)
{
    return af_min(group_limit(root, "", memory_in), group_limit(root, "memory", memory_in));
}

uint64_t annfeed_memory_limit(void)
{
    int64_t limit = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (limit <= 0)
        limit = INT64_MAX;
    limit = af_min(limit, af_group_memory(""));
    struct rlimit address_space;
    if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur < (uint64_t)limit)
        return address_space.rlim_cur;
    return (uint64_t)limit;
}
