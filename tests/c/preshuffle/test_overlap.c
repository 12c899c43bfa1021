/* One load or two, spilled or held, on any number of threads: the collection is the same. */
#include "base/arithmetic.h"
#include "base/error.h"
#include "support/shuffle_runs.h"

static uint64_t shuffled(annfeed_encoding encoding, size_t memory, int threads)
{
    annfeed_error error;
    shuffle_run run = plan_creation();
    run.options.encoding = encoding;
    run.options.memory = memory;
    run.options.threads = threads;
    run.options.dataset_rows = 50;
    run.options.chunk_rows = 1; /* so that small budgets afford several threads */
    assert_succeeds(run_shuffle(&run, &error));
    uint64_t result = digest(OUTPUT);
    scratch_remove(OUTPUT);
    return result;
}

static void neither_memory_nor_threads_change_a_byte(void **state)
{
    (void)state;
    const annfeed_encoding encodings[] = {ANNFEED_ENCODING_PORTABLE, ANNFEED_ENCODING_PACKED};
    for (size_t i = 0; i < AF_COUNT(encodings); i++) {
        uint64_t expected = shuffled(encodings[i], 64 * AF_KIB, 1);
        for (size_t memory = 256 * AF_KIB; memory < 2 * AF_MIB; memory += memory / 4)
            assert_int_equal(shuffled(encodings[i], memory, 4), expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {shuffle_test(neither_memory_nor_threads_change_a_byte)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
