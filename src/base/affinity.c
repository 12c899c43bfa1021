#include "base/affinity.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/system.h"

#ifndef AF_POSIX

typedef struct {
    int (*count_places)(void);
    int (*count_cores)(int place);
    void (*list_cores)(int place, int *cores);
} openmp;

static bool openmp_may_bind(void)
{
    return getenv("OMP_PROC_BIND") || getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY") ||
           getenv("KMP_AFFINITY");
}

/* ISO C has no cast from dlsym's result to a function. */
static bool find_function(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

static void add_place(const openmp *runtime, int place, cpu_set_t *set)
{
    int cores[CPU_SETSIZE];
    int count = runtime->count_cores(place);
    if (count > CPU_SETSIZE)
        return;
    runtime->list_cores(place, cores);
    for (int i = 0; i < count; i++)
        CPU_SET((size_t)cores[i], set);
}

/* A runtime binds the thread that loads it to its first place. Any other binding is the user's. */
static void add_places(void *library, const cpu_set_t *bound, cpu_set_t *set)
{
    openmp runtime;
    if (!find_function(library, "omp_get_num_places", (void *)&runtime.count_places) ||
        !find_function(library, "omp_get_place_num_procs", (void *)&runtime.count_cores) ||
        !find_function(library, "omp_get_place_proc_ids", (void *)&runtime.list_cores))
        return;
    int places = runtime.count_places();
    cpu_set_t first;
    CPU_ZERO(&first);
    if (places > 0)
        add_place(&runtime, 0, &first);
    for (int place = 1; place < places && CPU_EQUAL(&first, bound); place++)
        add_place(&runtime, place, set);
}

/* Packages bring runtimes of their own, under names such as libgomp-a34b3233.so, and only the one
 * that was loaded first has seen all the cores. */
static void add_places_of_all_runtimes(cpu_set_t *set)
{
    FILE *mappings = af_open_system_file("/proc/self", "maps");
    if (!mappings)
        return;
    const cpu_set_t bound = *set;
    char line[2 * PATH_MAX];
    while (fgets(line, sizeof line, mappings)) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        bool may_be_runtime = path && strstr(line, " r-xp ") && strstr(strrchr(path, '/'), "omp");
        void *library = may_be_runtime ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (library) {
            add_places(library, &bound, set);
            (void)dlclose(library);
        }
    }
    (void)fclose(mappings);
}

#endif

af_affinity af_affinity_find(void)
{
    af_affinity affinity = {.count = (int)af_max(sysconf(_SC_NPROCESSORS_ONLN), 1)};
#ifndef AF_POSIX
    if (sched_getaffinity(0, sizeof affinity.cores, &affinity.cores) != 0)
        return affinity;
    int inherited = CPU_COUNT(&affinity.cores);
    if (openmp_may_bind())
        add_places_of_all_runtimes(&affinity.cores);
    affinity.count = CPU_COUNT(&affinity.cores);
    affinity.is_widened = affinity.count > inherited;
#endif
    return affinity;
}

void af_affinity_give(const af_affinity *affinity, pthread_t thread)
{
#ifndef AF_POSIX
    if (affinity->is_widened)
        (void)pthread_setaffinity_np(thread, sizeof affinity->cores, &affinity->cores);
#else
    (void)affinity, (void)thread;
#endif
}

void annfeed_unbind_thread(void)
{
    af_affinity affinity = af_affinity_find();
    af_affinity_give(&affinity, pthread_self());
}
