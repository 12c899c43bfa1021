/* On disk, in native words:
 *
 *   packet   for each section its dtype, form, item count, stored size and bytes; then a CRC-32C
 *   run      its packets; each one's offset and size, in bucket order; where each bucket starts
 *   trailer  the offsets of each run's two tables; the note; a footer
 *
 * Nothing is synced: what a power cut damages fails a check, and is made again. */
#ifndef AF_EXTSORT_SPILL_FORMAT_H
#define AF_EXTSORT_SPILL_FORMAT_H

#include "extsort/spill.h"

enum {
    AF_SMALLEST_COMPRESSED = 256
};

typedef struct {
    uint32_t dtype;
    uint32_t small;
    uint64_t count;
    uint64_t size;
} af_section_header;

typedef struct {
    uint64_t offset;
    uint64_t size;
} af_spill_extent;

typedef struct {
    uint64_t packets;
    uint64_t buckets;
} af_run_tables;

typedef struct {
    uint64_t runs_size;
    uint64_t note_size;
    uint64_t checksum; /* of the trailer up to here */
} af_spill_footer;

static inline af_encoding af_section_encoding(size_t size)
{
    return (af_encoding){{AF_BLOSC_LZ4}, size >= AF_SMALLEST_COMPRESSED};
}

/* Of a finished file that stayed in memory. */
af_bytes af_spill_held_bytes(const af_spill_writer *writer);

#endif
