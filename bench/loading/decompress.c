/* Two ceilings for a collection of Blosc frames. In the first, threads have c-blosc decode frames
 * that are already in memory, each into one scratch buffer, and do nothing else. The second is the
 * bare work of a loader: read each frame from the page cache, have liblz4 decode the planes that
 * are not zeros, and write as many bytes as batches hold, without unshuffling or checking them.
 *
 * usage: bench_decompress THREADS PASSES WINDOW_BYTES OUTPUT_PER_DECODED_BYTE < frames
 * After a pass to warm up, prints for each the decoded bytes a second, then its name. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <blosc.h>
#include <lz4.h>

#include "harness.h"

enum {
    UNSPLIT = 0x10,
    ZEROS_RATIO = 64, /* only a constant plane shrinks this much */
    PIECE = 32 << 10, /* stays in a core's own cache */
};

typedef struct {
    const char **frames;
    size_t count;
    size_t largest; /* decoded */
    size_t decoded_bytes;
    size_t total; /* frames to decode, over all passes */
    atomic_size_t next;
    char *windows;
    size_t share; /* of the windows, for each thread */
    double output_ratio;
    atomic_size_t next_share;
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

static size_t load32(const char *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static void decode_planes(const char *frame, size_t block, size_t size, size_t planes,
                          char *scratch)
{
    const char *next = frame + load32(frame + BLOSC_MIN_HEADER_LENGTH + 4 * block);
    for (size_t plane = size / planes; planes-- > 0; scratch += plane) {
        size_t stored = load32(next);
        if (stored < plane && stored > plane / ZEROS_RATIO)
            require(LZ4_decompress_safe(next + 4, scratch, (int)stored, (int)plane) == (int)plane,
                    "a plane is not LZ4");
        next += 4 + stored;
    }
}

static void *load_barely(void *argument)
{
    workload *work = argument;
    char *window = work->windows + atomic_fetch_add(&work->next_share, 1) * work->share;
    size_t room = (work->largest + BLOSC_MAX_OVERHEAD + PIECE) / LINE * LINE;
    char *frame = malloc(room);
    char *scratch = aligned_alloc(LINE, room);
    require(frame && scratch, "out of memory");
    size_t written = 0;
    for (size_t i, due = 0; (i = atomic_fetch_add(&work->next, 1)) < work->total;) {
        const char *held = work->frames[i % work->count];
        require(pread(STDIN_FILENO, frame, load32(held + 12), held - work->frames[0]) > 0,
                "cannot read a frame");
        size_t decoded = load32(held + 4);
        size_t block_size = load32(held + 8);
        for (size_t at = 0; at < decoded; at += block_size) {
            size_t size = decoded - at < block_size ? decoded - at : block_size;
            bool split = size == block_size && !(held[2] & UNSPLIT);
            if (!(held[2] & BLOSC_MEMCPYED))
                decode_planes(frame, at / block_size, size, split ? (uint8_t)held[3] : 1, scratch);
            for (due += (size_t)((double)size * work->output_ratio); written < due;
                 written += PIECE)
                stream(window + written % work->share, scratch, PIECE);
        }
    }
    free(frame);
    free(scratch);
    return NULL;
}

static double seconds_per_pass(workload *work, void *(*task)(void *), size_t threads, size_t passes)
{
    work->total = passes * work->count;
    atomic_store(&work->next, 0);
    atomic_store(&work->next_share, 0);
    return seconds_on_threads(threads, task, work) / (double)passes;
}

static void report(workload *work, void *(*task)(void *), size_t threads, size_t passes,
                   const char *name)
{
    seconds_per_pass(work, task, threads, 1);
    double seconds = seconds_per_pass(work, task, threads, passes);
    printf("%.0f %s\n", (double)work->decoded_bytes / seconds, name);
}

int main(int argc, char **argv)
{
    size_t threads = argc == 5 ? strtoul(argv[1], NULL, 10) : 0;
    size_t passes = argc == 5 ? strtoul(argv[2], NULL, 10) : 0;
    require(threads >= 1 && threads <= MAX_THREADS && passes >= 1,
            "usage: bench_decompress THREADS PASSES WINDOW_BYTES OUTPUT_PER_DECODED_BYTE < frames");
    size_t size = 0;
    char *bytes = read_input(&size);
    workload work = {.share = (strtoul(argv[3], NULL, 10) / threads / HUGE_PAGE + 1) * HUGE_PAGE,
                     .output_ratio = strtod(argv[4], NULL)};
    work.windows = touched(threads * work.share);
    split_frames(bytes, size, &work);
    report(&work, decode, threads, passes, "c-blosc");
    report(&work, load_barely, threads, passes, "bare loader");
    free(work.windows);
    free(work.frames);
    free(bytes);
    return 0;
}
