/* Repeated row names, against a reference that holds all names in memory. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "anndata/write/metadata.h"
#include "base/random.h"
#include "shuffle/prepare/renames.h"
#include "store/disk.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"

enum {
    PARTS = 3,
    SEGMENTS = 4,
    NAME_SIZE = 64
};

static annfeed_error error;

AF_PRINTF(2, 3) static void add_name(af_values *names, const char *format, ...)
{
    char name[NAME_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    assert_succeeds(af_values_append(names, af_text_bytes(name), &error));
}

/* As anndata does it: tries suffix after suffix against all names, old and new. */
static int64_t reference_suffixes(const annfeed_values *names, uint32_t *suffixes)
{
    af_dictionary all = {.keys = AF_STRINGS};
    assert_succeeds(af_dictionary_add_all(&all, names, &error));
    uint32_t *counters = af_allocate((size_t)names->length, sizeof *counters);
    int32_t met = 0;
    for (int64_t row = 0; row < names->length; row++) {
        af_bytes name = af_item(names, row);
        int32_t number = af_dictionary_find(&all, name);
        if (number == met) {
            met++;
            continue;
        }
        for (int64_t before = all.keys.length; all.keys.length == before;) {
            char text[2 * NAME_SIZE];
            suffixes[row] = ++counters[number];
            (void)snprintf(text, sizeof text, "%.*s-%" PRIu32, AF_SHOW(name), suffixes[row]);
            assert_succeeds(af_dictionary_add(&all, af_text_bytes(text), NULL, &error));
        }
    }
    free(counters);
    af_dictionary_free(&all);
    return names->length - met;
}

static af_dataframe *store_frame(const char *folder, const annfeed_values *names)
{
    af_destination to = {folder, NULL};
    json_object *attributes =
        json_tokener_parse("{'encoding-type': 'dataframe', 'encoding-version': '0.2.0', "
                           "'_index': '_index', 'column-order': []}");
    assert_succeeds(af_encoder_create(&to.encoder, &error));
    assert_succeeds(af_zarr_write_group("", folder, attributes, &error));
    assert_succeeds(af_write_array(to, af_copy_string("_index"), *names, &error));
    af_encoder_free(to.encoder);
    json_object_put(attributes);
    af_tree *tree;
    af_dataframe *frame;
    assert_succeeds(af_tree_open(folder, &tree, &error));
    assert_succeeds(af_dataframe_open(tree, "", "", (annfeed_selection){0}, &frame, &error));
    af_tree_release(tree);
    return frame;
}

/* In three parts, of which the second is empty. */
static annfeed_table *store_table(const annfeed_values *names)
{
    static const char *const folders[PARTS] = {"obs/a", "obs/b", "obs/c"};
    int64_t starts[PARTS + 1] = {0, names->length / 3, names->length / 3, names->length};
    annfeed_table *table;
    assert_succeeds(af_table_create(PARTS, &table, &error));
    for (int part = 0; part < PARTS; part++) {
        annfeed_values own = af_slice(names, starts[part], starts[part + 1] - starts[part]);
        table->frames[part] = store_frame(folders[part], &own);
    }
    assert_succeeds(af_table_join(table, starts, AF_ALL_COLUMNS, NULL, &error));
    return table;
}

/* Returns the count of renamed rows. */
static int64_t find_suffixes(const annfeed_table *table, int threads, uint64_t memory,
                             uint32_t *suffixes)
{
    int64_t rows = annfeed_table_row_count(table);
    int64_t starts[SEGMENTS + 1] = {0, 1, rows / 2, rows - 1, rows};
    af_parallel *parallel;
    af_renames *renames;
    assert_succeeds(af_disk_make_folder("scratch", "", &error));
    assert_succeeds(af_parallel_create(threads, NULL, &parallel, &error));
    assert_succeeds(af_renames_find(parallel, memory, "scratch", table, &(af_kept_rows){0}, starts,
                                    SEGMENTS, &renames, &error));
    memset(suffixes, 0, (size_t)rows * sizeof *suffixes);
    for (int64_t s = 0; s < SEGMENTS; s++)
        assert_succeeds(af_renames_read(renames, af_parallel_leader(parallel), s, starts[s],
                                        starts[s + 1] - starts[s], suffixes + starts[s], &error));
    int64_t count = af_renames_count(renames);
    af_spill_free(renames);
    af_parallel_free(parallel);
    return count;
}

/* Frees the names, and returns how many are repeats. */
static int64_t check_names(af_values *names)
{
    static const struct {
        int threads;
        uint64_t memory;
    } settings[] = {{1, 32 * AF_KIB}, {3, AF_MIB}, {2, AF_GIB}};
    annfeed_values view = af_values_view(names);
    uint32_t *expected = af_allocate((size_t)view.length, sizeof *expected);
    uint32_t *found = af_allocate((size_t)view.length, sizeof *found);
    int64_t count = reference_suffixes(&view, expected);
    annfeed_table *table = store_table(&view);
    for (size_t i = 0; i < AF_COUNT(settings); i++) {
        assert_int_equal(find_suffixes(table, settings[i].threads, settings[i].memory, found),
                         count);
        assert_memory_equal(found, expected, (size_t)view.length * sizeof *found);
        assert_succeeds(af_disk_remove("scratch", "renames", &error));
        assert_int_equal(rmdir("scratch"), 0); /* nothing else is left */
    }
    annfeed_table_free(table);
    free(expected);
    free(found);
    af_values_free(names);
    return count;
}

static void distinct_names_are_kept(void **state)
{
    (void)state;
    af_values names = AF_STRINGS;
    for (int row = 0; row < 10000; row++)
        add_name(&names, "cell-%d", row);
    assert_int_equal(check_names(&names), 0);
}

static void repeats_get_the_lowest_free_suffixes(void **state)
{
    (void)state;
    af_values names = AF_STRINGS;
    for (uint64_t row = 0; row < 20000; row++) {
        int base = (int)af_random_below(1, row, 3000);
        int suffix = (int)af_random_below(2, row, 6);
        if (row % 3 == 0)
            add_name(&names, "c%d", base);
        else
            add_name(&names, row % 7 ? "c%d-%d" : "c%d-1-%d", base, suffix);
    }
    assert_true(check_names(&names) > 5000);
}

static void only_a_suffix_as_we_write_it_is_taken(void **state)
{
    (void)state;
    static const char *const odd[] = {
        "a",  "a-01", "a-0",          "a-+2", "a-4294967297", "a-10000000002",
        "a1", "a-",   "a-3 ",         "a--1", "-1",           "",
        "-",  "1",    "a-4294967295", "é",    "é-2",          "a-5"};
    af_values names = AF_STRINGS;
    for (size_t row = 0; row < 8 * AF_COUNT(odd); row++)
        add_name(&names, "%s", odd[row % AF_COUNT(odd)]);
    assert_int_equal(check_names(&names), 7 * AF_COUNT(odd));
}

static void all_rows_may_have_one_name(void **state)
{
    (void)state;
    af_values names = AF_STRINGS;
    for (int row = 0; row < 12000; row++)
        add_name(&names, "cell");
    assert_int_equal(check_names(&names), 11999);
}

/* With the least memory, a name keeps track of 32,768 suffixes at a time. */
static void more_suffixes_may_be_taken_than_memory_holds(void **state)
{
    (void)state;
    af_values names = AF_STRINGS;
    for (int row = 70000; row > 0; row--)
        add_name(&names, row % 100 == 7 ? "cell" : "cell-%d", row);
    assert_int_equal(check_names(&names), 699);
}

/* The top bits of this hash choose the partition, whose table must then grow. */
static void names_may_crowd_into_few_partitions(void **state)
{
    (void)state;
    af_values names = AF_STRINGS;
    for (int number = 0; names.length < 4000; number++) {
        char name[NAME_SIZE];
        (void)snprintf(name, sizeof name, "c%d", number % 20000);
        if (af_hash(2, af_text_bytes(name)) >> 61 == 0)
            add_name(&names, "%s", name);
    }
    assert_in_range(check_names(&names), 1000, 2000);
}

static void a_finished_result_is_used_and_a_cut_one_made_again(void **state)
{
    (void)state;
    af_values names = AF_STRINGS;
    for (int row = 0; row < 6; row++)
        add_name(&names, "n%d", row % 2);
    annfeed_values view = af_values_view(&names);
    annfeed_table *table = store_table(&view);
    const uint32_t expected[] = {0, 0, 1, 1, 2, 2};
    uint32_t found[AF_COUNT(expected)];
    for (int run = 0; run < 3; run++) {
        if (run == 1)
            assert_int_equal(truncate("scratch/renames", 40), 0);
        if (run == 2) { /* other names, which must not be read */
            annfeed_table_free(table);
            memset(names.data.data, 'x', names.data.size);
            table = store_table(&view);
        }
        assert_int_equal(find_suffixes(table, 2, AF_MIB, found), 4);
        assert_memory_equal(found, expected, sizeof expected);
    }
    annfeed_table_free(table);
    af_values_free(&names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(distinct_names_are_kept),
        scratch_test(repeats_get_the_lowest_free_suffixes),
        scratch_test(only_a_suffix_as_we_write_it_is_taken),
        scratch_test(all_rows_may_have_one_name),
        scratch_test(more_suffixes_may_be_taken_than_memory_holds),
        scratch_test(names_may_crowd_into_few_partitions),
        scratch_test(a_finished_result_is_used_and_a_cut_one_made_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
