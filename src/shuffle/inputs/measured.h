/* The distinct sets of genes that a shuffle's inputs measured. With many inputs and genes they
 * would not fit in memory together, so each is worked out when it is needed. */
#ifndef AF_SHUFFLE_INPUTS_MEASURED_H
#define AF_SHUFFLE_INPUTS_MEASURED_H

#include "anndata/write/metadata.h"
#include "join/matrices/source.h"
#include "shuffle/inputs/inputs.h"

typedef struct {
    af_gene_sets stored; /* if it is a collection's dataset */
    size_t first_number; /* where `numbers` has those of its sets, or of its own list */
    size_t number_count;
    int32_t unknown; /* the set of a row that names none, or -1 */
} af_part_sets;

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    const annfeed_source *x;
    af_part_sets *parts;
    af_buffer numbers; /* int32 */
    af_buffer origins; /* of each distinct set */
    bool varies;       /* from row to row */
} af_measured;

AF_MUST_USE annfeed_status af_measured_find(const af_inputs *inputs, const annfeed_source *x,
                                            af_reader *reader, af_measured *measured,
                                            annfeed_error *error);

/* The new number of a set that the part's collection stores, or for 0 that of a plain input's list;
 * -1 if there is no such set. */
int32_t af_measured_number(const af_measured *measured, size_t part, int64_t stored);

/* The set of each of these ascending rows of the part, or -1. */
AF_MUST_USE annfeed_status af_measured_read(af_reader *reader, const af_measured *measured,
                                            size_t part, const int64_t *rows, int64_t count,
                                            int32_t *numbers, annfeed_error *error);

/* Writes the table of the sets and adds it to `nodes`, unless it is empty. */
AF_MUST_USE annfeed_status af_measured_write(const af_measured *measured, af_destination to,
                                             af_names *nodes, annfeed_error *error);
void af_measured_free(af_measured *measured, size_t part_count);

#endif
