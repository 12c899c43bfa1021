/* The cores that our threads run on: those of the thread that starts them, unless an OpenMP runtime
 * has bound that thread, as torch's does on import with OMP_PROC_BIND=true. Then they are those of
 * all OpenMP's places, which lie within what taskset or Slurm gave the process. */
#ifndef AF_BASE_AFFINITY_H
#define AF_BASE_AFFINITY_H

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

typedef struct {
    int count;
#ifndef AF_POSIX
    bool is_widened; /* beyond what a new thread inherits */
    cpu_set_t cores;
#endif
} af_affinity;

af_affinity af_affinity_find(void);

/* For a thread that the caller of af_affinity_find has started. */
void af_affinity_give(const af_affinity *affinity, pthread_t thread);

#endif
