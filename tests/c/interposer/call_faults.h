/* Stands between our code and the calls by which it gets memory, threads and the contents of files,
 * to count them and to make one fail. The linker puts it there (--wrap), so the calls that other
 * libraries make are left alone. */
#ifndef TEST_INTERPOSER_CALL_FAULTS_H
#define TEST_INTERPOSER_CALL_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum {
    NO_CALLS,
    ALLOCATIONS, /* blocks, pages, threads, and the objects of json-c and the codecs */
    READS,       /* also to look up, open or list; they fail with EIO */
} call_kind;

typedef struct {
    call_kind kind;
    long step;  /* the call that fails, from 1; 0 for none */
    bool lasts; /* all later ones fail too */
    atomic_long steps_taken;

    /* If set, item N - 1 gets a hash of the nearest callers that led to step N. */
    uint64_t *chains;
    long chain_capacity;
} call_fault_plan;

extern call_fault_plan call_faults;

/* What our code holds at the moment. */
typedef struct {
    long blocks;
    long mapped_bytes;
    long threads;
    long descriptors;
} holdings;

holdings count_holdings(void);

#endif
