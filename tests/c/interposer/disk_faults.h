/* Stands in for the calls of the C library that change a disk, to record them and to make one go
 * wrong. Link it into a test, or preload it and set DISK_FAULT_KILL_AT, DISK_FAULT_PATH,
 * DISK_FAULT_LOG or DISK_FAULT_FOLD_CASE. No sync reaches the disk. */
#ifndef TEST_INTERPOSER_DISK_FAULTS_H
#define TEST_INTERPOSER_DISK_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    long step;        /* the call that goes wrong, from 1; 0 for none */
    const char *path; /* if set, only calls on a path that holds this text count as steps */
    bool kills;       /* with SIGKILL, and then syncs are no steps; else it fails with ENOSPC */
    atomic_long steps_taken;

    /* Gets a line for each call: "folder", "create", "write", "rename", "remove" or "sync", and the
     * path, then a rename's source; with tabs between them. */
    FILE *log;
    uint64_t free_bytes; /* if not 0, what every file system claims to have */
    bool lacks_locks;
    bool folds_case; /* a folder is there if its name in lower case is, as on a Mac */
} disk_fault_plan;

extern disk_fault_plan disk_faults;

#endif
