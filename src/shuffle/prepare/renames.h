/* Finds repeated row names in bounded memory, and the suffixes that make them unique: as in
 * anndata's obs_names_make_unique, the first keeps its name, and each later one gets the lowest
 * "-N" that no row has. */
#ifndef AF_SHUFFLE_PREPARE_RENAMES_H
#define AF_SHUFFLE_PREPARE_RENAMES_H

#include "extsort/spill.h"
#include "parallel/parallel.h"
#include "shuffle/inputs/kept_rows.h"

/* Packets of rows and their suffixes, by segment. */
typedef af_spill af_renames;

/* Reads the table's index, unless an earlier run left the result in the scratch folder. The result
 * is filed by segment: segment s is the kept rows segment_starts[s] .. segment_starts[s + 1] - 1.
 * Advances the progress by the table's rows. */
AF_MUST_USE annfeed_status af_renames_find(af_parallel *parallel, uint64_t memory,
                                           const char *scratch, const annfeed_table *table,
                                           const af_kept_rows *kept, const int64_t *segment_starts,
                                           int64_t segment_count, af_renames **renames,
                                           annfeed_error *error);

/* Opens the result that another process left there. */
AF_MUST_USE annfeed_status af_renames_open(const char *scratch, af_renames **renames,
                                           annfeed_error *error);

int64_t af_renames_count(const af_renames *renames);

/* Sets suffixes[i] to the N for the segment's row i, which is row first_row + i of those kept; rows
 * that keep their names are not touched. */
AF_MUST_USE annfeed_status af_renames_read(const af_renames *renames, af_thread_tools *tools,
                                           int64_t segment, int64_t first_row, int64_t row_count,
                                           uint32_t *suffixes, annfeed_error *error);

#endif
