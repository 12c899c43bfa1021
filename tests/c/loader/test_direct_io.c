/* When an epoch reads past the page cache. */
#include "load/direct_io.h"
#include "support/outcome.h"

#define GIGABYTE 1e9
#define MEMORY 10000000000
#define SECOND 1000000000

static bool is_chosen(annfeed_loader_options options, double gigabytes, double share)
{
    annfeed_loader loader = {
        .options = options, .memory_limit = MEMORY, .stored_bytes = gigabytes * GIGABYTE};
    af_direct_io direct = {0};
    af_direct_io_choose(&direct, &loader, share);
    return direct.is_on;
}

static void it_is_chosen_for_rows_that_do_not_fit_in_memory(void **state)
{
    (void)state;
    assert_false(is_chosen((annfeed_loader_options){0}, 9, 1));
    assert_true(is_chosen((annfeed_loader_options){0}, 11, 1));
    assert_false(is_chosen((annfeed_loader_options){0}, 50, 0.1));
    assert_true(is_chosen((annfeed_loader_options){.direct_io = true}, 0, 1));
}

/* Three windows wait for the disk at a time, and the consumer pauses between such groups. */
static bool is_kept(bool is_forced, double gigabytes, double gigabytes_a_second)
{
    annfeed_loader loader = {.options.direct_io = is_forced,
                             .memory_limit = MEMORY,
                             .stored_bytes = is_forced ? 0 : gigabytes * GIGABYTE};
    af_direct_io direct = {0};
    af_direct_io_choose(&direct, &loader, 1);
    size_t bytes = (size_t)(gigabytes_a_second * GIGABYTE / 100);
    for (int64_t start = SECOND; start < 40LL * SECOND; start += SECOND) {
        for (int64_t window = 1; window <= 3; window++)
            af_direct_io_note(&direct, bytes, start, start + window * SECOND / 100);
    }
    return direct.is_on;
}

static void it_is_given_up_on_a_disk_that_is_slower_than_the_page_cache_would_be(void **state)
{
    (void)state;
    assert_true(is_kept(false, 100, 1));
    assert_false(is_kept(false, 100, 0.5));
    assert_false(is_kept(false, 11, 1));
    assert_true(is_kept(false, 11, 3));
    assert_true(is_kept(true, 100, 0.1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_chosen_for_rows_that_do_not_fit_in_memory),
        cmocka_unit_test(it_is_given_up_on_a_disk_that_is_slower_than_the_page_cache_would_be),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
