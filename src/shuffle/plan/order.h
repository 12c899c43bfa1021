/* Where each row goes. A permutation gives it a place, and so a dataset; within the dataset rows
 * are ordered by class, then by place. A row's key says all that in one number. Buckets only cut
 * the keys into loads of about equal size, and have no bearing on the result. */
#ifndef AF_SHUFFLE_PLAN_ORDER_H
#define AF_SHUFFLE_PLAN_ORDER_H

#include "base/random.h"
#include "shuffle/plan/classes.h"

typedef struct {
    int64_t rows;
    int64_t dataset_rows; /* of all but the last */
    int64_t bucket_rows;
    bool shuffled;
    af_permutation permutation;
    const af_classes *classes;
} af_order;

static inline int64_t af_dataset_count(const af_order *order)
{
    return af_divide_up(order->rows, order->dataset_rows);
}

static inline int64_t af_dataset_length(const af_order *order, int64_t dataset)
{
    return af_min(order->dataset_rows, order->rows - dataset * order->dataset_rows);
}

/* A dataset's buckets start at this one, and end where the next dataset's start. */
int64_t af_first_bucket(const af_order *order, int64_t dataset);

int64_t af_key_of_row(const af_order *order, int64_t row, int64_t class_rank);

/* Never decreases as the key rises. */
int64_t af_bucket_of_key(const af_order *order, int64_t key);

#endif
