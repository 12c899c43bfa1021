/* What the machine offers this process. */
#ifndef AF_BASE_SYSTEM_H
#define AF_BASE_SYSTEM_H

#include <stdio.h>

#include "annfeed/common.h"

/* Monotonic. */
int64_t af_nanoseconds(void);

/* What control groups of either version allow; INT64_MAX if they set no limit. `root` is the folder
 * that holds proc and sys, which is "" except in tests. */
int64_t af_group_cores(const char *root);
int64_t af_group_memory(const char *root);

/* For reading; NULL if it cannot be. */
FILE *af_open_system_file(const char *folder, const char *name);

/* A positive whole number from the environment, or `fallback`. */
int af_environment_count(const char *name, int fallback);

#endif
