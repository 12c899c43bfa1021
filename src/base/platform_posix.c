/* The requests F_NOCACHE, F_RDADVISE and F_FULLFSYNC are macOS's own. */
#include "base/platform.h"

#ifdef AF_POSIX

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <time.h>

#include "base/arithmetic.h"
#include "base/system.h"

#define SECOND 1000000000

void af_condition_init(pthread_cond_t *condition)
{
    pthread_cond_init(condition, NULL);
}

/* The wait goes by the time of day, which can be set, so only our own clock says that it is over.
 */
bool af_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline)
{
    int64_t left = deadline - af_nanoseconds();
    if (left <= 0)
        return false;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t end = now.tv_nsec + af_min(left, SECOND);
    struct timespec until = {now.tv_sec + end / SECOND, end % SECOND};
    (void)pthread_cond_timedwait(condition, mutex, &until);
    return true;
}

void af_prefer_huge_pages(uint8_t *pages, size_t size)
{
    (void)pages, (void)size;
}

void af_withhold_pages(uint8_t *pages, size_t size)
{
    (void)pages, (void)size;
}

void af_return_free_memory(void)
{
}

int af_file_set_reading(int descriptor, bool is_direct)
{
    int result = fcntl(descriptor, F_SETFL, 0);
#ifdef F_NOCACHE
    if (result == 0 && is_direct)
        result = fcntl(descriptor, F_NOCACHE, 1);
#else
    (void)is_direct;
#endif
    return result;
}

ssize_t af_file_read_cached(int descriptor, uint64_t offset, size_t size, void *target)
{
    (void)descriptor, (void)offset, (void)size, (void)target;
    return -1;
}

void af_file_begin_read(int descriptor, uint64_t offset, uint64_t size)
{
#ifdef F_RDADVISE
    struct radvisory range = {(off_t)offset, (int)af_min_size(size, INT_MAX)};
    (void)fcntl(descriptor, F_RDADVISE, &range);
#else
    (void)descriptor, (void)offset, (void)size;
#endif
}

void af_file_begin_write(int descriptor, uint64_t offset, uint64_t size)
{
    (void)descriptor, (void)offset, (void)size;
}

void af_file_uncache(int descriptor, uint64_t offset, uint64_t size)
{
    (void)descriptor, (void)offset, (void)size;
}

int af_file_flush_drive(int descriptor)
{
#ifdef F_FULLFSYNC
    /* File systems that cannot do it refuse with one of several errors. */
    if (fcntl(descriptor, F_FULLFSYNC) != 0 && (errno == EIO || errno == ENOSPC || errno == EINTR))
        return -1;
#else
    (void)descriptor;
#endif
    return 0;
}

#endif
