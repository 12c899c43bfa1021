/* What a measurement needs of the operating system. */
#ifndef CLI_COMMON_SYSTEM_H
#define CLI_COMMON_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>

/* Seconds on a steady clock. */
double cli_now(void);

/* The most memory that this program has held, in bytes. */
int64_t cli_peak_memory(void);

/* Drops a file, or every file in a folder, from the page cache. Complains when it fails. */
bool cli_evict(const char *path);

#endif
