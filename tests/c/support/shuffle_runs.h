/* Tiny shuffles for the tests that stop them. They read "a.zarr" (CSR) and "b.zarr" (CSC), and
 * write only below "place". */
#ifndef TEST_SUPPORT_SHUFFLE_RUNS_H
#define TEST_SUPPORT_SHUFFLE_RUNS_H

#include "annfeed/shuffle.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"

#define OUTPUT "place/out"

/* Sanitizers make a run many times slower, and what they look for needs no more than a sample. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define STRIDE 13
#define KILL_STRIDE 4 /* a killed run takes no path that a whole one does not */
#else
#define STRIDE 1
#define KILL_STRIDE 1
#endif

#define shuffle_test(test) cmocka_unit_test_setup_teardown(test, shuffle_enter, scratch_leave)

/* Enters a scratch folder, in memory where that can be had, and writes the inputs. */
int shuffle_enter(void **state);

typedef struct {
    annfeed_shuffle_input inputs[2];
    size_t count;
    annfeed_shuffle_options options;
    annfeed_shuffle_summary summary;
} shuffle_run;

/* Each gives two datasets, by way of more than one spill file. The append adds b to a collection of
 * a, in two datasets, which it makes first. */
shuffle_run plan_creation(void);
shuffle_run plan_append(void);

annfeed_status run_shuffle(shuffle_run *run, annfeed_error *error);

/* Runs it in a child that dies at that step (see disk_fault_plan); false if it has fewer. */
bool kill_shuffle(shuffle_run *run, long step, const char *path);

/* Of the names and bytes at and below a path. */
uint64_t digest(const char *path);

/* Of what a reader finds at OUTPUT: the root's attributes and each dataset's files. It is 0 where
 * there is nothing, or a collection that says it is unfinished. */
uint64_t digest_collection(void);

/* Makes `to`, which is removed first, a copy of the folder `from` with links to its files. */
void link_tree(const char *from, const char *to);

bool exists(const char *path);

#endif
