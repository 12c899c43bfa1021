/* What Linux and macOS do differently. platform_linux.c has Linux's own calls, and platform_posix.c
 * the portable ones, which a build with AF_POSIX takes. Advice may do nothing there. */
#ifndef AF_BASE_PLATFORM_H
#define AF_BASE_PLATFORM_H

#include <locale.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/types.h>

#include "annfeed/common.h"

#ifdef __APPLE__
#include <sys/mount.h>
#include <xlocale.h>
#define st_atim st_atimespec
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
/* Its statvfs counts blocks in 32 bits, which a large volume overflows. */
#define statvfs statfs
#define f_frsize f_bsize
#endif

void af_condition_init(pthread_cond_t *condition);

/* False once the deadline, a time by af_nanoseconds, has passed. May wake for no reason. */
bool af_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline);

void af_prefer_huge_pages(uint8_t *pages, size_t size);

/* A forked child gets none of these pages, so a device may write to them during the fork. */
void af_withhold_pages(uint8_t *pages, size_t size);

/* Hands memory that free() is keeping back to the system. */
void af_return_free_memory(void);

/* Makes reads wait for their bytes, and with `is_direct` pass by the page cache. Fails as fcntl. */
int af_file_set_reading(int descriptor, bool is_direct);

/* Reads as much as is in the page cache, and returns its size; -1 if the system cannot tell. */
ssize_t af_file_read_cached(int descriptor, uint64_t offset, size_t size, void *target);

/* These two let the disk start on a range, and do not wait. */
void af_file_begin_read(int descriptor, uint64_t offset, uint64_t size);
void af_file_begin_write(int descriptor, uint64_t offset, uint64_t size);

/* Drops a range from the page cache, except what is still to be written. */
void af_file_uncache(int descriptor, uint64_t offset, uint64_t size);

/* On macOS, fsync stops at the drive's own cache, which a power cut empties in any order. This
 * makes all that has been synced on the file's drive last. Fails as fsync. */
int af_file_flush_drive(int descriptor);

#endif
