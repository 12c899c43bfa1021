#include "base/platform.h"

#ifndef AF_POSIX

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/arithmetic.h"

#define READAHEAD_STEP (128 * AF_KIB) /* Linux ignores what exceeds its read-ahead size */

void af_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool af_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline)
{
    struct timespec until = {deadline / 1000000000, deadline % 1000000000};
    return pthread_cond_timedwait(condition, mutex, &until) == 0;
}

void af_prefer_huge_pages(uint8_t *pages, size_t size)
{
    madvise(pages, size, MADV_HUGEPAGE);
}

void af_withhold_pages(uint8_t *pages, size_t size)
{
    madvise(pages, size, MADV_DONTFORK);
}

void af_return_free_memory(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

int af_file_set_reading(int descriptor, bool is_direct)
{
    return fcntl(descriptor, F_SETFL, is_direct ? O_DIRECT : 0);
}

ssize_t af_file_read_cached(int descriptor, uint64_t offset, size_t size, void *target)
{
    struct iovec piece = {.iov_base = target, .iov_len = size};
    ssize_t count = preadv2(descriptor, &piece, 1, (off_t)offset, RWF_NOWAIT);
    return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : count;
}

void af_file_begin_read(int descriptor, uint64_t offset, uint64_t size)
{
    /* Asked for at once, it goes to the device in few, large requests; the steps get the rest. */
    if (size > READAHEAD_STEP)
        (void)posix_fadvise(descriptor, (off_t)offset, (off_t)size, POSIX_FADV_WILLNEED);
    for (uint64_t at = 0; at < size; at += READAHEAD_STEP)
        (void)posix_fadvise(descriptor, (off_t)(offset + at),
                            (off_t)af_min((int64_t)(size - at), READAHEAD_STEP),
                            POSIX_FADV_WILLNEED);
}

void af_file_begin_write(int descriptor, uint64_t offset, uint64_t size)
{
    (void)sync_file_range(descriptor, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
}

void af_file_uncache(int descriptor, uint64_t offset, uint64_t size)
{
    (void)posix_fadvise(descriptor, (off_t)offset, (off_t)size, POSIX_FADV_DONTNEED);
}

int af_file_flush_drive(int descriptor)
{
    (void)descriptor;
    return 0;
}

#endif
