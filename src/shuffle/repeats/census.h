/* What is known of an input's rows, by their label: in a collection src_path, and else one for all.
 */
#ifndef AF_SHUFFLE_REPEATS_CENSUS_H
#define AF_SHUFFLE_REPEATS_CENSUS_H

#include "base/dictionary.h"
#include "shuffle/plan/job.h"

/* A sum of hashes, one for a few values of each row as it is joined. It ignores the rows' order and
 * names and how they were stored. */
typedef struct {
    _Atomic uint64_t sum;
    _Atomic int64_t rows;
} af_sketch;

/* In place of a label's number: the rows of all labels together. */
#define AF_ALL_LABELS (-1)

/* The zero value can be freed. */
typedef struct {
    const af_shuffle_job *job;
    const af_input *input;
    af_dictionary labels;
    af_buffer rows; /* int64 */
    int64_t all_rows;
    /* These are NULL until they are needed. */
    af_sketch *sketches;       /* that of all labels comes first */
    _Atomic uint64_t *sums[2]; /* of X and of the other matrices */
    af_buffer row_sums;        /* uint64, ascending and without zeros, for the rows of one label */
    int32_t row_sums_label;
} af_census;

/* Sets `number` to that of the label. */
AF_MUST_USE annfeed_status af_census_add(af_census *census, af_bytes label, int64_t rows,
                                         int32_t *number, annfeed_error *error);

/* NULL unless it is a collection, and the part's rows can be told apart by their labels. */
const af_column *af_census_labels(const af_census *census, size_t part);

/* Adds the kept rows of a collection. */
AF_MUST_USE annfeed_status af_census_count(af_census *census, af_parallel *parallel,
                                           annfeed_error *error);

static inline int64_t af_census_rows(const af_census *census, int32_t label)
{
    return label == AF_ALL_LABELS ? census->all_rows : ((const int64_t *)census->rows.data)[label];
}

/* NULL unless sketches were wanted. */
static inline af_sketch *af_census_sketch_of(const af_census *census, int32_t label)
{
    return census->sketches ? &census->sketches[label - AF_ALL_LABELS] : NULL;
}

/* The sum of value_sum.h for X or, if X has no values, for the other matrices. The first call reads
 * the whole input. */
AF_MUST_USE annfeed_status af_census_sum(af_census *census, int32_t label, af_parallel *parallel,
                                         uint64_t *sum, annfeed_error *error);

/* Has `row_sums` hold that sum for each of the label's rows. */
AF_MUST_USE annfeed_status af_census_sum_rows(af_census *census, int32_t label,
                                              af_parallel *parallel, annfeed_error *error);

/* For when all labels are added. */
AF_MUST_USE annfeed_status af_census_want_sketches(af_census *census, annfeed_error *error);

/* Adds rows of a part, from the kept row `first` on, to the sketches if those are wanted. */
AF_MUST_USE annfeed_status af_census_sketch(const af_census *census, af_reader *reader, size_t part,
                                            int64_t first, const af_row_group *group,
                                            annfeed_error *error);

/* Reads nothing. Both must have wanted sketches. */
bool af_census_may_match(const af_census *a, int32_t a_label, const af_census *b, int32_t b_label);
void af_census_free(af_census *census);

#endif
