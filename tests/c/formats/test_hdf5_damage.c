/* Damage to the metadata that has no checksum, which libhdf5 1.10 takes on trust. */
#include <stdio.h>

#include "support/hdf5_files.h"
#include "support/hdf5_leaks.h"

enum {
    MESSAGE_PREFIX = 8, /* before the name */
    BYTES_TRIED = 64,
    HEADER_BYTES = 240,
};

static annfeed_error error;

static void add_attribute(hid_t object, const char *name, hid_t type, const void *items)
{
    hid_t space = H5Screate_simple(1, &(hsize_t){2}, NULL);
    assert_true(H5Awrite(H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT), type,
                         items) >= 0);
    H5Sclose(space);
}

/* Gives the attributes as JSON, in `text`. */
static annfeed_status read_attributes(char text[static 256])
{
    af_tree *tree = h5_open();
    af_node node;
    annfeed_status status = af_tree_node(tree, "", "g", &node, &error);
    (void)snprintf(text, 256, "%s", json_object_to_json_string_ext(node.attributes, 0));
    af_node_free(&node);
    af_tree_release(tree);
    return status;
}

static void write_group(void)
{
    hid_t file = h5_create(0);
    hid_t group = H5Gcreate2(file, "g", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    hid_t flag = H5Tenum_create(H5T_NATIVE_INT8);
    H5Tenum_insert(flag, "FALSE", &(int8_t){0});
    H5Tenum_insert(flag, "TRUE", &(int8_t){1});
    hid_t record = H5Tcreate(H5T_COMPOUND, 8);
    H5Tinsert(record, "pair", 0, H5Tarray_create2(H5T_NATIVE_FLOAT, 1, &(hsize_t){2}));
    hid_t named = H5Tcopy(H5T_NATIVE_INT64);
    assert_true(H5Tcommit2(file, "type", named, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT) >= 0);
    add_attribute(group, "record", record, (float[4]){0});
    add_attribute(group, "named", named, (int64_t[]){1, 2});
    add_attribute(group, "shape", H5T_NATIVE_INT64, (int64_t[]){3, 4});
    add_attribute(group, "words", h5_string_type(H5T_VARIABLE), (const char *[]){"a", "bc"});
    add_attribute(group, "flags", flag, (int8_t[]){0, 1});
    assert_true(H5Fclose(file) >= 0);
}

static void sound_attributes_of_every_form_pass(void **state)
{
    (void)state;
    write_group();
    char text[256];
    assert_succeeds(read_attributes(text));
    static const char *const members[] = {"\"named\":[1,2]", "\"shape\":[3,4]",
                                          "\"words\":[\"a\",\"bc\"]", "\"flags\":[false,true]"};
    for (size_t i = 0; i < AF_COUNT(members); i++)
        assert_non_null(strstr(text, members[i]));
}

static void no_changed_byte_of_an_attribute_is_a_crash(void **state)
{
    (void)state;
    write_group();
    static const char *const names[] = {"shape", "words", "flags"};
    for (size_t i = 0; i < AF_COUNT(names); i++) {
        long start = h5_find(names[i], 0) - MESSAGE_PREFIX;
        int refused = 0;
        for (long at = 0; at < BYTES_TRIED; at++) {
            char text[256];
            uint8_t byte = at % 2 ? 0xff : 0x7c;
            h5_exchange(start + at, &byte, 1);
            annfeed_status status = read_attributes(text);
            h5_exchange(start + at, &byte, 1);
            refused += status != ANNFEED_OK;
            if (at >= 2 && at < MESSAGE_PREFIX) /* the sizes of the parts */
                assert_non_null(status == ANNFEED_ERROR_CORRUPT ? strstr(error.message, ": g: ")
                                                                : NULL);
        }
        assert_in_range(refused, MESSAGE_PREFIX, BYTES_TRIED - 1);
    }
}

static long address_of(hid_t file, const char *name)
{
    hobj_ref_t address;
    assert_true(H5Rcreate(&address, file, name, H5R_OBJECT, H5I_INVALID_HID) >= 0);
    return (long)address;
}

static annfeed_status read_x(void)
{
    af_tree *tree = h5_open();
    af_array *array;
    annfeed_status status = af_tree_array(tree, "", "x", &array, &error);
    af_values values = {0};
    if (status == ANNFEED_OK && array->ndim == 1 && array->shape[0] < 1000)
        status = h5_read(array, &values, &error);
    af_values_free(&values);
    af_array_free(array);
    af_tree_release(tree);
    return status;
}

static void change_each_header_byte(hid_t type, hid_t creation)
{
    static const uint8_t bytes[] = {0, 2, 0x7c, 0xff};
    static const double items[8] = {1};
    hid_t file = h5_create(0);
    H5Pset_fill_value(creation, type, items);
    h5_write_vector(file, "x", type, 4, creation, items);
    long start = address_of(file, "x");
    assert_true(H5Fclose(file) >= 0);
    int refused = 0;
    for (size_t i = 0; i < HEADER_BYTES * sizeof bytes; i++) {
        uint8_t byte = bytes[i / HEADER_BYTES];
        h5_exchange(start + (long)(i % HEADER_BYTES), &byte, 1);
        if (read_x() != ANNFEED_OK) {
            assert_true(error.status != ANNFEED_ERROR_MEMORY && strstr(error.message, ": x: "));
            refused++;
        }
        h5_exchange(start + (long)(i % HEADER_BYTES), &byte, 1);
    }
    assert_succeeds(read_x());
    assert_in_range(refused, 100, HEADER_BYTES * sizeof bytes - 100);
}

static void no_changed_byte_of_a_dataset_is_a_crash(void **state)
{
    (void)state;
    hid_t filtered = h5_chunked(2);
    H5Pset_shuffle(filtered);
    H5Pset_deflate(filtered, 1);
    change_each_header_byte(H5T_NATIVE_DOUBLE, filtered);
    hid_t compact = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_layout(compact, H5D_COMPACT);
    change_each_header_byte(H5T_NATIVE_INT16, compact);
}

static uint64_t number_at(long position)
{
    uint64_t number = 0;
    h5_exchange(position, &number, sizeof number);
    h5_exchange(position, &(uint64_t){number}, sizeof number);
    return number;
}

static void write_x(void)
{
    hid_t file = h5_create(0);
    h5_write_vector(file, "x", H5T_NATIVE_INT8, 1, H5P_DEFAULT, "1");
    assert_true(H5Fclose(file) >= 0);
}

static void a_loop_in_a_group_is_refused(void **state)
{
    (void)state;
    write_x();
    long heap = h5_find("HEAP", 0);
    uint64_t free_block = number_at(heap + 16);
    h5_exchange((long)(number_at(heap + 24) + free_block), &free_block, sizeof free_block);
    h5_assert_refused("x", ANNFEED_ERROR_CORRUPT, "the heap of its members or files is damaged");

    write_x();
    long node = h5_find("TREE", 0);
    h5_exchange(node + 5, &(uint8_t){1}, 1); /* its level */
    h5_exchange(node + 32, &(int64_t){node}, sizeof(int64_t));
    h5_assert_refused("x", ANNFEED_ERROR_CORRUPT, "the index of its members or files is damaged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(sound_attributes_of_every_form_pass),
        scratch_test(no_changed_byte_of_an_attribute_is_a_crash),
        scratch_test(no_changed_byte_of_a_dataset_is_a_crash),
        scratch_test(a_loop_in_a_group_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
