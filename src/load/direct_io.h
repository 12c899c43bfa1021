/* Chooses, for an epoch, whether to read past the page cache. Filling that cache takes much of the
 * cores, and is of little use for data larger than memory. From a slow disk the cores have time to
 * spare, and every row that is still cached counts, so there the choice is taken back. */
#ifndef AF_LOAD_DIRECT_IO_H
#define AF_LOAD_DIRECT_IO_H

#include "load/loader.h"

typedef struct {
    atomic_bool is_on;
    double least_rate; /* in bytes a second; 0 if it stays on whatever the disk does */
    af_counter bytes;
    af_counter nanoseconds;
    af_counter last_end;
} af_direct_io;

/* A guess at what the loader's matrices take on disk; 0 if the choice does not depend on it. */
double af_guess_stored_bytes(const annfeed_loader *loader);

/* `share` is the part of all rows that the epoch draws from. */
void af_direct_io_choose(af_direct_io *direct, const annfeed_loader *loader, double share);

/* Says that a window's bytes were fetched between these times. */
void af_direct_io_note(af_direct_io *direct, size_t bytes, int64_t start, int64_t end);

#endif
