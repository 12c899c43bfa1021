/* How many threads a process starts by default: its share of the cores. */
#ifndef AF_BASE_CORES_H
#define AF_BASE_CORES_H

#include "annfeed/common.h"

/* Processes that one launcher started on this machine, and the cores that they have together. */
typedef struct {
    int64_t processes;
    int64_t cores; /* 0 if that is not known */
} af_sharing;

typedef struct {
    int64_t own;   /* those that this process may run on */
    int64_t quota; /* of its control group */
    af_sharing torchrun;
    af_sharing mpi;
    af_sharing slurm;
} af_cores;

/* From the environment, and from proc and sys in `root`, which is "" except in tests. */
af_cores af_cores_find(const char *root, int64_t machine, int64_t own);

int af_cores_share(const af_cores *cores);

#endif
