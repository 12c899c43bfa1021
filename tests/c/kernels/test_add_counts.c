/* The kernel that adds counts to their genes' words, against the rule for an addend. */
#include "kernel/addends.h"
#include "support/kernel_sets.h"

enum {
    GENES = UINT16_MAX + 1,
    LONGEST = 300,
};

static uint64_t words[GENES], expected[GENES];

static uint64_t addend_of(uint64_t gene, uint64_t count)
{
    uint64_t excess = count - 1;
    if (count == 0)
        return 0;
    return gene + AF_ADDEND_ONE + (excess << AF_EXCESS_SHIFT) +
           (excess * excess << AF_SQUARES_SHIFT);
}

static uint16_t draw_count(void)
{
    static const uint16_t EDGES[] = {0, AF_FULL_EXCESS, AF_FULL_EXCESS + 1, 257, 32768, UINT16_MAX};
    return draw_below(8) ? (uint16_t)draw_below(20) : EDGES[draw_below(AF_COUNT(EDGES))];
}

/* Words are often so nearly full that a small count decides. */
static void check_row(size_t length, uint16_t first_gene)
{
    uint16_t *genes = (uint16_t *)drawn_bytes(length * sizeof *genes);
    uint16_t *counts = (uint16_t *)drawn_bytes(length * sizeof *counts);
    uint16_t *left = (uint16_t *)drawn_bytes(length * sizeof *left);
    uint16_t refused[LONGEST];
    size_t refusals = 0;
    for (size_t i = 0; i < length; i++) {
        uint16_t gene = genes[i] = (uint16_t)(first_gene + i * 211);
        uint64_t room = 1 + draw_below(draw_below(2) ? 400 : AF_FULL_FIELD);
        int64_t excess = (counts[i] = draw_count()) - 1;
        words[gene] = expected[gene] = (AF_FULL_FIELD - room) << AF_SQUARES_SHIFT;
        if (excess > 0 && excess * excess >= (int64_t)room)
            refused[refusals++] = (uint16_t)i;
        else
            expected[gene] += addend_of(gene, counts[i]);
    }
    assert_int_equal(af_kernels->add_counts(words, genes, counts, length, left), refusals);
    assert_memory_equal(left, refused, refusals * sizeof *left);
    assert_true(memcmp(words, expected, sizeof words) == 0);
    free(genes);
    free(counts);
    free(left);
}

static void a_count_is_added_unless_it_would_fill_its_word(void **state)
{
    (void)state;
    for (size_t length = 0; length <= LONGEST; length++)
        check_row(length, length % 2 ? 0 : UINT16_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_count_is_added_unless_it_would_fill_its_word),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
