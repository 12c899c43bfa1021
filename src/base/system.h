/* What the machine offers this process. */
#ifndef AF_BASE_SYSTEM_H
#define AF_BASE_SYSTEM_H

#include "annfeed/common.h"

/* Monotonic. */
int64_t af_nanoseconds(void);

/* The least of physical memory, control-group limits and the address-space limit, in bytes. */
uint64_t af_memory_limit(void);

/* A positive whole number from the environment, or `fallback`. */
int af_environment_count(const char *name, int fallback);

#endif
