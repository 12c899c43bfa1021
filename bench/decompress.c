/* The decompress-only ceiling: threads decode Blosc frames that are already in memory, each into
 * one scratch buffer of its own, and do nothing else.
 *
 * usage: bench_decompress THREADS PASSES < frames
 * After a pass to warm up, prints the seconds that one pass takes and the bytes it decodes. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <blosc.h>

#include "harness.h"

typedef struct {
    const char **frames;
    size_t count;
    size_t largest; /* decoded */
    size_t decoded_bytes;
    size_t total; /* frames to decode, over all passes */
    atomic_size_t next;
} workload;

static char *read_input(size_t *size)
{
    struct stat status;
    require(fstat(STDIN_FILENO, &status) == 0 && status.st_size > 0, "stdin must be a file");
    *size = (size_t)status.st_size;
    char *bytes = malloc(*size);
    require(bytes && fread(bytes, 1, *size, stdin) == *size, "cannot read the frames");
    return bytes;
}

static void split_frames(const char *bytes, size_t size, workload *work)
{
    work->frames = calloc(size / BLOSC_MIN_HEADER_LENGTH + 1, sizeof *work->frames);
    require(work->frames != NULL, "out of memory");
    for (size_t at = 0; at < size;) {
        size_t decoded = 0;
        size_t stored = 0;
        size_t block = 0;
        if (size - at >= BLOSC_MIN_HEADER_LENGTH)
            blosc_cbuffer_sizes(bytes + at, &decoded, &stored, &block);
        require(stored >= BLOSC_MIN_HEADER_LENGTH && stored <= size - at, "not a Blosc frame");
        work->frames[work->count++] = bytes + at;
        work->largest = decoded > work->largest ? decoded : work->largest;
        work->decoded_bytes += decoded;
        at += stored;
    }
}

static void *decode(void *argument)
{
    workload *work = argument;
    char *scratch = malloc(work->largest);
    require(scratch != NULL, "out of memory");
    for (size_t i; (i = atomic_fetch_add(&work->next, 1)) < work->total;)
        require(blosc_decompress_ctx(work->frames[i % work->count], scratch, work->largest, 1) > 0,
                "a frame does not decode");
    free(scratch);
    return NULL;
}

static double seconds_per_pass(workload *work, size_t thread_count, size_t passes)
{
    work->total = passes * work->count;
    atomic_store(&work->next, 0);
    return seconds_on_threads(thread_count, decode, work) / (double)passes;
}

int main(int argc, char **argv)
{
    size_t threads = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
    size_t passes = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    require(threads >= 1 && threads <= MAX_THREADS && passes >= 1,
            "usage: bench_decompress THREADS PASSES < frames");
    size_t size = 0;
    char *bytes = read_input(&size);
    workload work = {0};
    split_frames(bytes, size, &work);
    seconds_per_pass(&work, threads, 1);
    printf("%.6f %zu\n", seconds_per_pass(&work, threads, passes), work.decoded_bytes);
    free(work.frames);
    free(bytes);
    return 0;
}
