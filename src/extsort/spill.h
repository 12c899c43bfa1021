/* Temporary files that sort data into buckets.
 *
 * A spill file is a series of runs, each of them one memory-load of data. A run holds packets, each
 * for one bucket; a packet holds compressed sections and a checksum. The tables of packets stay on
 * disk, so memory does not grow with the number of runs or buckets. A file has its name only once
 * it is complete, which makes it its own journal entry. */
#ifndef AF_EXTSORT_SPILL_H
#define AF_EXTSORT_SPILL_H

#include "extsort/small_numbers.h"
#include "parallel/parallel.h"

typedef struct af_spill_writer af_spill_writer;

/* Borrows the folder and the name. What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_spill_create(const char *folder, const char *name,
                                           int64_t bucket_count, af_spill_writer **writer,
                                           annfeed_error *error);

/* Pages in which files stay, one after the other, until one does not fit. They must outlast the
 * reading of those files. The zero value has no room, and can be freed. */
typedef struct {
    uint8_t *pages;
    size_t size;
    size_t used;
} af_spill_memory;

/* It has no room if the system refuses. */
void af_spill_memory_map(size_t size, af_spill_memory *memory);
void af_spill_memory_free(af_spill_memory *memory);

/* Before the first packet. `memory` may be NULL, and has one writer at a time. */
void af_spill_place(af_spill_writer *writer, af_spill_memory *memory, bool bypasses_cache);

/* Adds a section of numbers to the packet that this thread is building. */
AF_MUST_USE annfeed_status af_spill_pack(af_thread_tools *tools, const void *items, int64_t count,
                                         annfeed_dtype dtype, annfeed_error *error);

typedef struct {
    af_small_kind small; /* tried first */
    bool lightly; /* compressing so takes a fraction of the time, and about twice the space */
} af_packing;

AF_MUST_USE annfeed_status af_spill_pack_as(af_thread_tools *tools, const void *items,
                                            int64_t count, annfeed_dtype dtype, af_packing packing,
                                            annfeed_error *error);

/* Writes that packet to the current run. Threads may do so at once, in any order of buckets; the
 * packets of one bucket are listed in the order they were added. */
AF_MUST_USE annfeed_status af_spill_add(af_spill_writer *writer, af_thread_tools *tools,
                                        int64_t bucket, annfeed_error *error);

/* While nobody is adding. Until this call the run's packets cost 24 bytes of memory each. */
AF_MUST_USE annfeed_status af_spill_end_run(af_spill_writer *writer, annfeed_error *error);

/* Ends the run and completes the file, with `note` for its reader. */
AF_MUST_USE annfeed_status af_spill_finish(af_spill_writer *writer, af_bytes note,
                                           annfeed_error *error);
void af_spill_writer_free(af_spill_writer *writer);

/* Whether the finished file stayed in memory. The disk then knows nothing of it. */
bool af_spill_is_held(const af_spill_writer *writer);

typedef struct af_spill af_spill;

typedef struct {
    const af_spill *spill;
    uint64_t offset;
    uint64_t size;
} af_spill_packet;

/* Opens a file that must be whole, and have a note of that size. Holds no descriptor. */
AF_MUST_USE annfeed_status af_spill_reopen(const char *folder, const char *name, size_t note_size,
                                           af_spill **spill, annfeed_error *error);
AF_MUST_USE annfeed_status af_spill_open_held(const af_spill_writer *writer, af_spill **spill,
                                              annfeed_error *error);

/* From now on, packets are read past the page cache. */
void af_spill_read_directly(af_spill *spill);
void af_spill_free(af_spill *spill);
af_bytes af_spill_note(const af_spill *spill);

/* Appends an af_spill_packet for each of the bucket's packets, run by run. */
AF_MUST_USE annfeed_status af_spill_list(const af_spill *spill, int64_t bucket, af_buffer *packets,
                                         annfeed_error *error);

/* A section of the packet that a thread loaded last. */
typedef struct {
    annfeed_dtype dtype;
    af_small_kind small;
    int64_t count;
    af_bytes stored;
} af_section;

/* Reads and checks a packet, which must have exactly that many sections. */
AF_MUST_USE annfeed_status af_spill_load(af_thread_tools *tools, const af_spill_packet *packet,
                                         af_section *sections, size_t count, annfeed_error *error);

/* Decodes items first .. first + count - 1 of a section. */
AF_MUST_USE annfeed_status af_spill_unpack(af_thread_tools *tools, const af_section *section,
                                           int64_t first, int64_t count, void *target,
                                           annfeed_error *error);

#define AF_SPILL_DAMAGE "a temporary file is damaged"
#define af_spill_fail(name, error)                                                                 \
    af_fail((error), ANNFEED_ERROR_IO, AF_SPILL_DAMAGE " (%s); run the same command again", (name))

/* Whether an error of these functions says that a spill file is damaged. */
bool af_spill_is_damaged(const annfeed_error *error);

#endif
