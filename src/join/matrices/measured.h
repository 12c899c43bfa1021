/* Which of a source's genes each row's input measured. The distinct sets of genes are numbered.
 * With many inputs and genes they would not fit in memory together, so each is worked out when it
 * is needed. */
#ifndef AF_JOIN_MATRICES_MEASURED_H
#define AF_JOIN_MATRICES_MEASURED_H

#include "collection/provenance/input_sets.h"
#include "join/matrices/source.h"

typedef struct {
    af_gene_sets stored;    /* if it is a collection's dataset */
    af_input_sets by_input; /* if that has several sets, and does not say which is a row's */
    af_array *has_cell;     /* if it is a modality that lacks some cells */
    size_t first_number;    /* where `numbers` has those of its sets, or of its own list */
    size_t number_count;
    int32_t unknown; /* the set of rows of which that is not recorded; or -1 */
} af_part_sets;

/* For one thread at a time, but for the functions that take it as const. The zero value can be
 * freed, as can what a failed call leaves. */
typedef struct {
    const annfeed_source *x;
    size_t part_count;
    af_part_sets *parts;
    af_buffer numbers; /* int32 */
    af_buffer origins; /* of each distinct set */
    af_dictionary fingerprints;
    bool varies; /* from row to row */

    af_buffer own; /* these two have the latest set, by the part's genes and by the source's */
    af_buffer joined;
    af_dictionary kept_numbers; /* the sets that af_measured_genes has kept, and their booleans */
    af_buffer kept;
} af_measured;

AF_MUST_USE annfeed_status af_measured_find(const annfeed_source *x, af_reader *reader,
                                            af_measured *measured, annfeed_error *error);
void af_measured_free(af_measured *measured);

int32_t af_measured_set_count(const af_measured *measured);

/* Gives the part's rows of which nothing is recorded a set: all the genes that the part has. */
AF_MUST_USE annfeed_status af_measured_assume(af_reader *reader, af_measured *measured, size_t part,
                                              annfeed_error *error);

/* The same for each part that may have such rows. */
AF_MUST_USE annfeed_status af_measured_assume_all(af_reader *reader, af_measured *measured,
                                                  annfeed_error *error);

/* The new number of a set that the part's collection stores, or for 0 that of a plain input's list;
 * -1 if there is no such set. */
int32_t af_measured_number(const af_measured *measured, size_t part, int64_t stored);

/* The recorded set of each of these ascending rows of the part, or -1. */
AF_MUST_USE annfeed_status af_measured_read(af_reader *reader, const af_measured *measured,
                                            size_t part, const int64_t *rows, int64_t count,
                                            int32_t *numbers, annfeed_error *error);

/* A set for each of these ascending rows of the source; never -1. It may add to the sets, by one
 * for each part at most. */
AF_MUST_USE annfeed_status af_measured_of_rows(af_reader *reader, af_measured *measured,
                                               const int64_t *rows, int64_t count, int32_t *numbers,
                                               annfeed_error *error);

/* Replaces `genes` by a boolean for each gene of the source. `own` is scratch. */
AF_MUST_USE annfeed_status af_measured_make_set(af_reader *reader, const af_measured *measured,
                                                int32_t number, af_buffer *own, af_buffer *genes,
                                                annfeed_error *error);

/* Whether such a set is that of the cells which lack the modality. */
static inline bool af_is_empty_set(const af_buffer *genes)
{
    return !memchr(genes->data, true, genes->size);
}

/* The same as af_measured_make_set, until the next call, and quickly for sets that were asked for
 * before. */
AF_MUST_USE annfeed_status af_measured_genes(af_reader *reader, af_measured *measured,
                                             int32_t number, const uint8_t **genes,
                                             annfeed_error *error);

#endif
