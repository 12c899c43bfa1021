#include "base/cores.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/affinity.h"
#include "base/arithmetic.h"
#include "base/names.h"
#include "base/system.h"

enum {
    MAX_ANCESTORS = 32
};

typedef struct {
    char folder[PATH_MAX];
    long parent; /* 0 if there is none to see */
    int64_t cores;
} process;

/* Of a mask such as "ff,0000ffff". */
static int64_t count_bits(const char *mask)
{
    char *end;
    int64_t count = __builtin_popcountl(strtoul(mask, &end, 16));
    while (*end == ',')
        count += __builtin_popcountl(strtoul(end + 1, &end, 16));
    return count;
}

static void read_status(process *found)
{
    found->parent = found->cores = 0;
    FILE *file = af_open_system_file(found->folder, "status");
    if (!file)
        return;
    char line[4096];
    while (fgets(line, sizeof line, file)) {
        if (af_starts_with(line, "PPid:"))
            found->parent = strtol(strchr(line, ':') + 1, NULL, 10);
        if (af_starts_with(line, "Cpus_allowed:"))
            found->cores = count_bits(strchr(line, ':') + 1);
    }
    (void)fclose(file);
}

static bool started_with(const process *other, const char *variable)
{
    FILE *file = af_open_system_file(other->folder, "environ");
    if (!file)
        return false;
    char *entry = NULL;
    bool is_found = false;
    for (size_t room = 0; !is_found && getdelim(&entry, &room, '\0', file) > 0;)
        is_found = af_starts_with(entry, variable) && entry[strlen(variable)] == '=';
    free(entry);
    (void)fclose(file);
    return is_found;
}

/* A launcher may bind each rank to some of its own cores, and tells none how many it had. It is the
 * nearest ancestor that did not inherit its `variable`. */
static af_sharing find_launched(const char *root, const char *variable)
{
    af_sharing sharing = {.processes = af_environment_count(variable, 1)};
    if (sharing.processes == 1)
        return sharing;
    process ancestor;
    (void)snprintf(ancestor.folder, sizeof ancestor.folder, "%s/proc/self", root);
    read_status(&ancestor);
    for (int i = 0; i < MAX_ANCESTORS && ancestor.parent > 0; i++) {
        (void)snprintf(ancestor.folder, sizeof ancestor.folder, "%s/proc/%ld", root,
                       ancestor.parent);
        read_status(&ancestor);
        sharing.cores = ancestor.cores;
        if (!started_with(&ancestor, variable))
            break;
    }
    return sharing;
}

/* Only srun sets this list, in which "4(x2),3" means four tasks on two nodes and three on the next.
 * The other counts of tasks say what a job asked for, also to a script that runs one process. */
static int64_t count_slurm_tasks(void)
{
    const char *list = getenv("SLURM_STEP_TASKS_PER_NODE");
    long node = af_environment_count("SLURM_NODEID", 0);
    while (list) {
        char *end;
        long tasks = strtol(list, &end, 10);
        long nodes = af_starts_with(end, "(x") ? strtol(end + 2, NULL, 10) : 1;
        if (node < nodes || nodes < 1)
            return af_max(tasks, 1);
        node -= nodes;
        list = strchr(end, ',');
        list = list ? list + 1 : NULL;
    }
    return 1;
}

af_cores af_cores_find(const char *root, int64_t machine, int64_t own)
{
    return (af_cores){
        .own = own,
        .quota = af_group_cores(root),
        .torchrun = find_launched(root, "LOCAL_WORLD_SIZE"),
        .mpi = find_launched(root, "OMPI_COMM_WORLD_LOCAL_SIZE"),
        .slurm = {count_slurm_tasks(), af_environment_count("SLURM_CPUS_ON_NODE", (int)machine)},
    };
}

static int64_t share_of(const af_cores *cores, af_sharing sharing)
{
    return af_min(af_max(sharing.cores, cores->own), cores->quota) / sharing.processes;
}

/* Launchers often describe the same processes, so their shares are not multiplied. */
int af_cores_share(const af_cores *cores)
{
    int64_t share = af_min(cores->own, share_of(cores, cores->torchrun));
    share = af_min(share, af_min(share_of(cores, cores->mpi), share_of(cores, cores->slurm)));
    return (int)af_max(share, 1);
}

int annfeed_default_threads(void)
{
    af_cores cores = af_cores_find("", sysconf(_SC_NPROCESSORS_ONLN), af_affinity_find().count);
    return af_cores_share(&cores);
}
