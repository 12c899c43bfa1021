/* What a measurement needs of the operating system. */
#ifndef CLI_MEASURE_SYSTEM_H
#define CLI_MEASURE_SYSTEM_H

#include "arguments/options.h"

#define CLI_OPEN_FOLDERS 16 /* for nftw */

/* The most memory that this program has held, in bytes. */
int64_t cli_peak_memory(void);

/* Drops files, and every file in a folder, from the page cache. Failure ends the program. */
void cli_evict_paths(cli_paths paths);

#endif
