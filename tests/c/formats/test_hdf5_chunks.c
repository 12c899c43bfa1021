/* Finding the chunks of HDF5 datasets. */
#include "base/random.h"
#include "support/hdf5_files.h"

enum {
    LENGTH = 1003,
    FILL = -7
};

static int32_t numbers[100000];

static void write_range(hid_t dataset, hsize_t first, hsize_t count)
{
    hid_t space = H5Dget_space(dataset);
    hid_t memory = H5Screate_simple(1, &count, NULL);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, &first, NULL, &count, NULL);
    assert_true(H5Dwrite(dataset, H5T_NATIVE_INT32, memory, space, H5P_DEFAULT, numbers + first) >=
                0);
    H5Sclose(memory);
    H5Sclose(space);
}

static hid_t with_filters(hid_t creation)
{
    H5Pset_shuffle(creation);
    H5Pset_deflate(creation, 1);
    H5Pset_fletcher32(creation);
    return creation;
}

static hid_t with_fill(hid_t creation)
{
    H5Pset_fill_value(creation, H5T_NATIVE_INT32, &(int32_t){FILL});
    return creation;
}

static void every_layout_is_read(void **state)
{
    (void)state;
    hid_t compact = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_layout(compact, H5D_COMPACT);
    hid_t raw_edges = with_filters(h5_chunked(10));
    H5Pset_chunk_opts(raw_edges, H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS);
    hid_t implicit = h5_chunked(10);
    H5Pset_alloc_time(implicit, H5D_ALLOC_TIME_EARLY);
    const struct {
        const char *name;
        hid_t creation;
        size_t length;
    } cases[] = {
        {"contiguous", H5P_DEFAULT, AF_COUNT(numbers)},
        {"empty", H5P_DEFAULT, 0},
        {"compact", compact, LENGTH},
        {"chunked", h5_chunked(3), LENGTH},
        {"one chunk", with_filters(h5_chunked(LENGTH)), LENGTH},
        {"filtered", with_filters(h5_chunked(10)), LENGTH},
        {"raw edges", raw_edges, LENGTH},
        {"implicit", implicit, LENGTH},
    };
    for (int variant = 0; variant < H5_VARIANT_COUNT; variant++) {
        hid_t file = h5_create(H5_VARIANTS[variant]);
        for (size_t i = 0; i < AF_COUNT(cases); i++)
            h5_write_vector(file, cases[i].name, H5T_NATIVE_INT32, cases[i].length,
                            cases[i].creation, numbers);
        af_tree *tree = h5_finish(file);
        for (size_t i = 0; i < AF_COUNT(cases); i++)
            h5_assert_numbers(tree, cases[i].name, ANNFEED_INT32, numbers, 4 * cases[i].length);
        af_tree_release(tree);
    }
}

/* Writes half the chunks in a random order, and shrinks and regrows the dataset on the way. */
static void write_with_holes(hid_t file, const char *name, hid_t creation, int32_t *expected)
{
    hid_t space = H5Screate_simple(1, (hsize_t[]){1000}, (hsize_t[]){H5S_UNLIMITED});
    hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
    H5Pset_chunk_cache(access, 0, 0, 1);
    hid_t dataset = H5Dcreate2(file, name, H5T_NATIVE_INT32, space, H5P_DEFAULT, creation, access);
    for (uint64_t i = 0; i < 150; i++) {
        write_range(dataset, 4 * (hsize_t)af_random_below(1, i, 250), 4);
        if (i % 50 == 49) {
            H5Dset_extent(dataset, (hsize_t[]){500 + 2 * i});
            H5Dset_extent(dataset, (hsize_t[]){1000});
        }
    }
    assert_true(H5Dread(dataset, H5T_NATIVE_INT32, H5S_ALL, H5S_ALL, H5P_DEFAULT, expected) >= 0);
    assert_int_equal(expected[999], FILL);
}

static void what_was_never_written_is_the_fill_value(void **state)
{
    (void)state;
    const int32_t fills[] = {FILL, FILL, FILL};
    for (int variant = 0; variant < H5_VARIANT_COUNT; variant++) {
        int32_t expected[1000];
        hid_t file = h5_create(H5_VARIANTS[variant]);
        write_with_holes(file, "holes", with_fill(h5_chunked(4)), expected);
        write_with_holes(file, "filtered", with_filters(with_fill(h5_chunked(4))), expected);
        h5_write_vector(file, "no chunks", H5T_NATIVE_INT32, 3, with_fill(h5_chunked(2)), NULL);
        h5_write_vector(file, "no range", H5T_STD_I32BE, 3,
                        with_fill(H5Pcreate(H5P_DATASET_CREATE)), NULL);
        h5_write_vector(file, "zeros", H5T_NATIVE_INT32, 3, H5P_DEFAULT, NULL);
        af_tree *tree = h5_finish(file);
        h5_assert_numbers(tree, "holes", ANNFEED_INT32, expected, sizeof expected);
        h5_assert_numbers(tree, "filtered", ANNFEED_INT32, expected, sizeof expected);
        h5_assert_numbers(tree, "no chunks", ANNFEED_INT32, fills, sizeof fills);
        h5_assert_numbers(tree, "no range", ANNFEED_INT32, fills, sizeof fills);
        h5_assert_numbers(tree, "zeros", ANNFEED_INT32, (int32_t[3]){0}, sizeof fills);
        af_tree_release(tree);
    }
}

static void a_chunk_may_skip_filters(void **state)
{
    (void)state;
    for (int variant = 0; variant < H5_VARIANT_COUNT; variant++) {
        hid_t file = h5_create(H5_VARIANTS[variant]);
        hid_t dataset =
            h5_write_vector(file, "x", H5T_NATIVE_INT32, 30, with_filters(h5_chunked(10)), NULL);
        write_range(dataset, 0, 10);
        write_range(dataset, 20, 10);
        H5Dwrite_chunk(dataset, H5P_DEFAULT, 7, (hsize_t[]){10}, 40, numbers + 10);
        af_tree *tree = h5_finish(file);
        h5_assert_numbers(tree, "x", ANNFEED_INT32, numbers, 30 * sizeof *numbers);
        af_tree_release(tree);
    }
}

static void tiles_are_numbered_in_c_order(void **state)
{
    (void)state;
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(creation, 3, (hsize_t[]){2, 3, 4});
    hid_t file = h5_create(H5_SMALL_NODES);
    h5_write(file, "x", H5T_NATIVE_INT32, 3, (hsize_t[]){9, 10, 11}, creation, numbers);
    af_tree *tree = h5_finish(file);
    af_array *array = h5_array(tree, "x");
    af_tree_release(tree);
    for (int64_t chunk = 0; chunk < (int64_t)5 * 4 * 3; chunk++) {
        af_chunk_place place;
        int32_t first;
        assert_int_equal(array->backend->locate(array, chunk, NULL, &place, NULL), ANNFEED_OK);
        assert_int_equal(place.kind, AF_CHUNK_STORED);
        assert_int_equal(af_object_read(&place.object, place.offset, 4, &first, NULL, NULL),
                         ANNFEED_OK);
        assert_int_equal(first, numbers[chunk / 12 * 220 + chunk / 3 % 4 * 33 + chunk % 3 * 4]);
    }
    af_array_free(array);
}

static void one_lookup_reads_one_path_of_the_index(void **state)
{
    (void)state;
    for (unsigned variant = 0; variant <= H5_VERSION_18; variant += H5_VERSION_18) {
        hid_t file = h5_create(variant);
        h5_write_vector(file, "x", H5T_NATIVE_INT32, 10000, h5_chunked(1), numbers);
        af_tree *tree = h5_finish(file);
        af_array *array = h5_array(tree, "x");
        af_read_tally tally = {0};
        af_chunk_place place;
        assert_int_equal(array->backend->locate(array, 5000, &tally, &place, NULL), ANNFEED_OK);
        assert_in_range(tally.bytes, 1, 3 * 2200);
        tally.bytes = 0;
        assert_int_equal(array->backend->locate(array, 5000, &tally, &place, NULL), ANNFEED_OK);
        assert_int_equal(tally.bytes, 0);
        af_array_free(array);
        af_tree_release(tree);
    }
}

/* Growing the other messages afterwards can push the layout into a continuation block. */
static void the_layout_is_found_in_a_header_of_several_blocks(void **state)
{
    (void)state;
    for (int variant = 0; variant < H5_VARIANT_COUNT; variant++) {
        hid_t file = h5_create(H5_VARIANTS[variant]);
        hid_t creation = with_filters(with_fill(h5_chunked(10)));
        H5Pset_attr_creation_order(creation, variant % 2 ? H5P_CRT_ORDER_TRACKED : 0);
        H5Pset_attr_phase_change(creation, 100, 50);
        H5Pset_dset_no_attrs_hint(creation, true);
        hid_t dataset = h5_write_vector(file, "x", H5T_NATIVE_INT32, LENGTH, creation, numbers);
        hid_t space = H5Screate_simple(1, (hsize_t[]){50}, NULL);
        for (char name[] = "a"; name[0] < 'k'; name[0]++) {
            H5Acreate2(dataset, name, H5T_NATIVE_INT32, space, H5P_DEFAULT, H5P_DEFAULT);
            h5_write_vector(file, name, H5T_NATIVE_INT32, 3, H5P_DEFAULT, numbers);
        }
        af_tree *tree = h5_finish(file);
        h5_assert_numbers(tree, "x", ANNFEED_INT32, numbers, LENGTH * sizeof *numbers);
        af_tree_release(tree);
    }
}

static void a_damaged_index_is_an_error(void **state)
{
    (void)state;
    hid_t file = h5_create(0);
    h5_write_vector(file, "x", H5T_NATIVE_INT32, 200, h5_chunked(1), numbers);
    H5Fclose(file);
    long root = h5_find("TREE\1\1", 0);
    long leaf = h5_find("TREE\1", 2);
    assert_true(root != leaf);
    enum {
        COUNT = 6,
        KEY = 24 + 8,
        CHILD = 24 + 24,
        ENTRY = 32
    };
    struct {
        long position;
        uint64_t value;
        size_t size;
        const char *words;
    } cases[] = {
        {leaf, 0, 4, "lacks its signature"},
        {leaf + 5, 3, 1, "wrong level"},
        {root + CHILD, (uint64_t)root, 8, "wrong level"},
        {root + CHILD, UINT64_MAX, 8, "outside the file"},
        {leaf + CHILD, UINT64_MAX / 2, 8, "outside the file"},
        {leaf + COUNT, 60000, 2, "cut short"},
        {leaf + COUNT, 5, 2, "lost entries"},
        {leaf + COUNT, 0, 2, "lost entries"},
        {root + COUNT, 1, 2, "lost entries"},
        {leaf + KEY + ENTRY, 0, 8, "out of order"},
        {leaf + KEY + ENTRY, 100000, 8, "out of order"},
    };
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        h5_exchange(cases[i].position, &cases[i].value, cases[i].size);
        h5_assert_refused("x", ANNFEED_ERROR_CORRUPT, cases[i].words);
        h5_exchange(cases[i].position, &cases[i].value, cases[i].size);
    }
}

static void a_damaged_newer_index_does_not_pass_for_fill_values(void **state)
{
    (void)state;
    hid_t file = h5_create(H5_VERSION_LATEST);
    h5_write_vector(file, "x", H5T_NATIVE_INT32, 200, h5_chunked(10), numbers);
    H5Fclose(file);
    h5_exchange(h5_find("FADB", 0) + 14, &(uint64_t){UINT64_MAX}, 8);
    h5_assert_refused("x", ANNFEED_ERROR_CORRUPT, "checksum");
}

static void unsupported_storage_is_refused_at_open(void **state)
{
    (void)state;
    hid_t narrowed = h5_chunked(10);
    H5Pset_nbit(narrowed);
    hid_t unknown = h5_chunked(10);
    H5Pset_filter(unknown, 40000, H5Z_FLAG_OPTIONAL, 0, NULL);
    hid_t external = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_external(external, "annfeed-absent.bin", 0, 80);
    hid_t virtual = H5Pcreate(H5P_DATASET_CREATE);
    hid_t space = H5Screate_simple(1, (hsize_t[]){20}, NULL);
    H5Pset_virtual(virtual, space, "annfeed-absent.h5", "x", space);
    hid_t file = h5_create(0);
    h5_write_vector(file, "narrowed", H5T_NATIVE_INT32, 20, narrowed, numbers);
    h5_write_vector(file, "unknown", H5T_NATIVE_INT32, 20, unknown, NULL);
    h5_write_vector(file, "outside", H5T_NATIVE_INT32, 20, external, NULL);
    h5_write_vector(file, "mapped", H5T_NATIVE_INT32, 20, virtual, NULL);
    h5_write(file, "nine", H5T_NATIVE_INT32, 9, (hsize_t[]){1, 1, 1, 1, 1, 1, 1, 1, 1}, H5P_DEFAULT,
             NULL);
    H5Dcreate2(file, "null", H5T_NATIVE_INT32, H5Screate(H5S_NULL), H5P_DEFAULT, H5P_DEFAULT,
               H5P_DEFAULT);
    H5Fclose(file);
    h5_assert_refused("narrowed", ANNFEED_ERROR_FORMAT, "filter 5 (nbit)");
    h5_assert_refused("unknown", ANNFEED_ERROR_FORMAT, "filter 40000");
    h5_assert_refused("outside", ANNFEED_ERROR_NOT_FOUND, "annfeed-absent.bin: no such file");
    h5_assert_refused("mapped", ANNFEED_ERROR_NOT_FOUND, "annfeed-absent.h5: no such file");
    h5_assert_refused("nine", ANNFEED_ERROR_FORMAT, "9 dimensions");
    h5_assert_refused("null", ANNFEED_ERROR_FORMAT, "no values");
}

int main(void)
{
    for (size_t i = 0; i < AF_COUNT(numbers); i++)
        numbers[i] = (int32_t)(i * 31 + 1);
    const struct CMUnitTest tests[] = {
        scratch_test(every_layout_is_read),
        scratch_test(what_was_never_written_is_the_fill_value),
        scratch_test(a_chunk_may_skip_filters),
        scratch_test(tiles_are_numbered_in_c_order),
        scratch_test(one_lookup_reads_one_path_of_the_index),
        scratch_test(the_layout_is_found_in_a_header_of_several_blocks),
        scratch_test(a_damaged_index_is_an_error),
        scratch_test(a_damaged_newer_index_does_not_pass_for_fill_values),
        scratch_test(unsupported_storage_is_refused_at_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
