/* A set of rows at a bit each, which finds its n-th member without counting from the start. */
#ifndef AF_SAMPLER_MASK_H
#define AF_SAMPLER_MASK_H

#include "base/error.h"

/* The zero value can be freed. */
typedef struct {
    int64_t first_row;
    int64_t count;   /* of members */
    uint64_t *words; /* from first_row on; NULL when the members are one range */
    int64_t *ranks;  /* the members before each block of words */
    int64_t block_count;
} af_mask;

/* `members` has a byte for each row from 0, or is NULL for all in the range. */
AF_MUST_USE annfeed_status af_mask_create(const uint8_t *members, int64_t first_row,
                                          int64_t end_row, af_mask *mask, annfeed_error *error);
void af_mask_free(af_mask *mask);

/* Writes the rows of members number first .. first + count - 1. */
void af_mask_select(const af_mask *mask, int64_t first, int64_t count, int64_t *rows);

#endif
