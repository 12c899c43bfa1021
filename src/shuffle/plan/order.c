#include "shuffle/plan/order.h"

int64_t af_first_bucket(const af_order *order, int64_t dataset)
{
    int64_t whole = af_min(dataset, order->rows / order->dataset_rows);
    int64_t rest = dataset > whole ? order->rows % order->dataset_rows : 0;
    return whole * af_divide_up(order->dataset_rows, order->bucket_rows) +
           af_divide_up(rest, order->bucket_rows);
}

int64_t af_key_of_row(const af_order *order, int64_t row, int64_t class_rank)
{
    int64_t place = order->shuffled ? af_permute(&order->permutation, row) : row;
    int64_t run = place / order->dataset_rows * order->classes->count + class_rank;
    return run * order->dataset_rows + place % order->dataset_rows;
}

/* By where the row would lie if each class had its overall share of every dataset. */
int64_t af_bucket_of_key(const af_order *order, int64_t key)
{
    int64_t run = key / order->dataset_rows;
    int64_t dataset = run / order->classes->count;
    const int64_t *start = &order->classes->starts[run % order->classes->count];
    int64_t length = af_dataset_length(order, dataset);
    double within_class = (double)(key % order->dataset_rows) / (double)length;
    double position =
        ((double)start[0] + (double)(start[1] - start[0]) * within_class) / (double)order->rows;
    int64_t buckets = af_divide_up(length, order->bucket_rows);
    return af_first_bucket(order, dataset) +
           af_min((int64_t)(position * (double)buckets), buckets - 1);
}
