/* What the programs that measure a ceiling share. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    MAX_THREADS = 256,
    HUGE_PAGE = 2 << 20,
    LINE = 64,
};

static inline void require(bool holds, const char *complaint)
{
    if (!holds) {
        fprintf(stderr, "%s\n", complaint);
        exit(1);
    }
}

static inline char *touched(size_t size)
{
    char *memory = aligned_alloc(HUGE_PAGE, size);
    require(memory != NULL, "out of memory");
#ifdef MADV_HUGEPAGE
    madvise(memory, size, MADV_HUGEPAGE);
#endif
    return memset(memory, 1, size);
}

/* Whole lines, past the caches where the processor can. */
static inline void *stream(void *to, const void *from, size_t size)
{
#ifdef __SSE2__
    __m128i *out = to;
    const __m128i *in = from;
    for (size_t i = 0; i < size / sizeof *in; i += 4)
        for (size_t j = i; j < i + 4; j++)
            _mm_stream_si128(out + j, _mm_load_si128(in + j));
    _mm_sfence();
    return to;
#else
    return memcpy(to, from, size);
#endif
}

static inline double seconds_on_threads(size_t count, void *(*work)(void *), void *argument)
{
    pthread_t threads[MAX_THREADS];
    struct timespec start;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (size_t i = 0; i < count; i++)
        require(pthread_create(&threads[i], NULL, work, argument) == 0, "cannot start a thread");
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) * 1e-9;
}

#endif
