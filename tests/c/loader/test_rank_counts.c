/* The kernel that ranks counts by a table, against qsort. */
#include "load/tokens/tokenizer.h"
#include "support/kernel_sets.h"

enum {
    WIDTH = 500,
    STRIDE = 7, /* between a row's columns, which wrap round and so are not sorted */
    ROOM = WIDTH + AF_TOKEN_SLACK,
};

static const double DIVISORS[] = {0.25, 1, 1, 1.5, 2, 9};

static int32_t id_of[WIDTH];
static double divisors[WIDTH];
static uint32_t columns[WIDTH];
static uint16_t counts[WIDTH];

static double ratio_at(uint32_t at)
{
    return counts[at] / divisors[columns[at]];
}

static int compare(const void *first, const void *second)
{
    uint32_t a = af_load32(first), b = af_load32(second);
    if (ratio_at(a) != ratio_at(b))
        return ratio_at(a) > ratio_at(b) ? -1 : 1;
    return id_of[columns[a]] - id_of[columns[b]];
}

/* Ids fall as columns rise, and some columns have none. Few divisors make for many ties. */
static af_rank_table make_table(int32_t lowest_id, size_t divisor_count)
{
    int64_t by_id[WIDTH], count = 0;
    for (int64_t column = WIDTH - 1; column >= 0; column--) {
        divisors[column] = DIVISORS[draw_below(divisor_count)];
        id_of[column] = draw_below(10) ? lowest_id + (int32_t)count : -1;
        if (id_of[column] >= 0)
            by_id[count++] = column;
    }
    af_tokenizer tokenizer = {.options.id_count = WIDTH, .id_of = id_of, .divisors = divisors};
    assert_int_equal(af_make_rank_table(&tokenizer, by_id, count, NULL), ANNFEED_OK);
    return tokenizer.ranks;
}

static void free_table(af_rank_table table)
{
    free(table.places);
    free(table.starts);
    free(table.tokens);
}

static void draw_counts(void)
{
    for (size_t i = 0; i < WIDTH; i++)
        counts[i] = (uint16_t)draw_below(draw_below(20) ? 3 + draw_below(9) : UINT16_MAX + 1);
}

/* Returns how many of its genes were in the table. */
static size_t check_row(const af_rank_table *table, size_t length)
{
    static uint32_t order[WIDTH], others[ROOM], places[ROOM], sorted[ROOM], spare[ROOM];
    static float ranked_counts[ROOM];
    static int64_t ranked_ids[ROOM];
    static uint64_t marks[ROOM];
    size_t expressed = 0;
    for (uint32_t i = 0; i < length; i++) {
        columns[i] = (uint32_t)(length + (size_t)i * STRIDE) % WIDTH;
        if (counts[i] > 0 && id_of[columns[i]] >= 0)
            order[expressed++] = i;
    }
    qsort(order, expressed, sizeof *order, compare);
    af_ranking row = {length, columns,          counts,           ranked_ids,     ranked_counts,
                      others, .places = places, .sorted = sorted, .marks = marks, .spare = spare};
    assert_int_equal(af_kernels->rank_counts(table, &row), expressed);
    qsort(others, row.other_count, sizeof *others, compare);
    assert_memory_equal(others, order, row.other_count * sizeof *order);
    for (size_t i = row.other_count; i < expressed; i++) {
        assert_int_equal(ranked_ids[i], id_of[columns[order[i]]]);
        assert_true(ranked_counts[i] == counts[order[i]]);
    }
    return expressed - row.other_count;
}

static void the_table_ranks_low_counts_and_lists_those_that_come_before(void **state)
{
    (void)state;
    /* The last two leave a token room for few counts. */
    const int32_t lowest_ids[] = {0, 1 << 16, 1 << 28, INT32_MAX - WIDTH};
    for (size_t i = 0; i < AF_COUNT(lowest_ids); i++) {
        af_rank_table table = make_table(lowest_ids[i], AF_COUNT(DIVISORS));
        for (size_t length = 0; length < WIDTH; length++) {
            draw_counts();
            (void)check_row(&table, length);
        }
        assert_true(check_row(&table, WIDTH) > WIDTH / 100);
        free_table(table);
    }
}

/* Every gene has a count of 1, so that long runs of neighbouring places are all taken. */
static void a_row_may_fill_its_part_of_the_table(void **state)
{
    (void)state;
    af_rank_table table = make_table(0, 1);
    for (uint32_t i = 0; i < WIDTH; i++)
        counts[i] = 1;
    assert_true(check_row(&table, WIDTH) > WIDTH / 2);
    free_table(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_ranks_low_counts_and_lists_those_that_come_before),
        cmocka_unit_test(a_row_may_fill_its_part_of_the_table),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
