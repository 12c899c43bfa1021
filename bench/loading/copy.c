/* The copy ceiling: threads fill memory that is already touched, and do nothing else.
 *
 * usage: bench_copy THREADS BYTES
 * Prints a line for each way of copying: the bytes a second, then its name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

enum {
    PIECE = 128 << 10, /* stays in a core's own cache */
    LEAST_TOTAL = 1 << 30,
};

typedef void *copier(void *to, const void *from, size_t size);

typedef struct {
    copier *copy;
    bool cached_source;
    char *to;
    char *from;
    size_t share; /* bytes for each thread */
    size_t passes;
    atomic_size_t next_share;
} workload;

static void *fill(void *argument)
{
    workload *work = argument;
    size_t start = atomic_fetch_add(&work->next_share, 1) * work->share;
    for (size_t pass = 0; pass < work->passes; pass++)
        for (size_t at = start; at < start + work->share; at += PIECE)
            work->copy(work->to + at, work->from + (work->cached_source ? start : at), PIECE);
    return NULL;
}

static void report(workload *work, size_t threads, copier *copy, const char *name)
{
    work->copy = copy;
    for (int cached = 0; cached < 2; cached++) {
        work->cached_source = cached;
        atomic_store(&work->next_share, 0);
        double seconds = seconds_on_threads(threads, fill, work);
        printf("%.0f %s from %s\n", (double)(threads * work->share * work->passes) / seconds, name,
               cached ? "cache" : "memory");
    }
}

int main(int argc, char **argv)
{
    size_t threads = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
    size_t bytes = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    require(threads >= 1 && threads <= MAX_THREADS && bytes >= 1,
            "usage: bench_copy THREADS BYTES");
    workload work = {.share = (bytes / threads / HUGE_PAGE + 1) * HUGE_PAGE};
    size_t size = threads * work.share;
    work.passes = LEAST_TOTAL / size + 1;
    work.to = touched(size);
    work.from = touched(size);
    report(&work, threads, memcpy, "memcpy");
    report(&work, threads, stream, "streaming stores");
    free(work.to);
    free(work.from);
    return 0;
}
