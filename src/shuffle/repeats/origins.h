/* An origin is a set of kept rows that may repeat another: those of a whole input, or those of a
 * collection that have one src_path. */
#ifndef AF_SHUFFLE_REPEATS_ORIGINS_H
#define AF_SHUFFLE_REPEATS_ORIGINS_H

#include "base/dictionary.h"
#include "shuffle/inputs/inputs.h"

/* An origin's tag is a hash that every process arrives at. It leaves these bits free. */
#define AF_BLOCK_BITS ((uint64_t)0xffff)

typedef struct {
    const af_input *input;
    uint64_t tag;
    int32_t whole; /* the number of the origin that is all of its input; it may be its own */
    int64_t rows;
    int64_t files; /* that the record lists under its name */
} af_origin;

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    const af_inputs *inputs;
    af_parallel *parallel;
    af_buffer items; /* af_origin, input by input, the whole last */
    af_dictionary tags;
    af_values names;
} af_origins;

AF_MUST_USE annfeed_status af_origins_list(const af_inputs *inputs, af_parallel *parallel,
                                           af_origins *origins, annfeed_error *error);
void af_origins_free(af_origins *origins);

static inline af_origin *af_origin_at(const af_origins *origins, int32_t number)
{
    return (af_origin *)origins->items.data + number;
}

/* The number of the input's origin with that src_path, or for NULL of the whole; -1 if it has no
 * such rows. */
int32_t af_origin_named(const af_origins *origins, const af_input *input, const char *name);

/* The tag of the smallest origin that each of these ascending rows of a part is in. */
AF_MUST_USE annfeed_status af_read_origin_tags(const af_inputs *inputs, af_reader *reader,
                                               size_t part, const int64_t *rows, int64_t count,
                                               uint64_t *tags, annfeed_error *error);

/* Is given up to AF_SCANNED_ROWS ascending rows of a part. */
typedef annfeed_status af_rows_visitor(void *context, size_t part, const int64_t *rows,
                                       int64_t count, annfeed_error *error);

AF_MUST_USE annfeed_status af_origin_visit(const af_origins *origins, int32_t number,
                                           af_rows_visitor *visit, void *context,
                                           annfeed_error *error);

#endif
