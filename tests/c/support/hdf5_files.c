#include "support/hdf5_files.h"

#include <stdio.h>
#include <unistd.h>

#include "array/gather.h"

const unsigned H5_VARIANTS[H5_VARIANT_COUNT] = {
    0,
    H5_SMALL_NODES,
    H5_SMALL_NODES | H5_USER_BLOCK | H5_SHORT_ADDRESSES,
    H5_SMALL_NODES | H5_VERSION_18,
    H5_VERSION_LATEST,
    H5_VERSION_LATEST | H5_USER_BLOCK | H5_SHORT_ADDRESSES,
};

hid_t h5_create(unsigned variant)
{
    hid_t creation = H5Pcreate(H5P_FILE_CREATE);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fclose_degree(access, H5F_CLOSE_STRONG);
    if (variant & H5_USER_BLOCK)
        H5Pset_userblock(creation, 1024);
    if (variant & H5_SHORT_ADDRESSES)
        H5Pset_sizes(creation, 4, variant & H5_VERSION_LATEST ? 8 : 4);
    if (variant & H5_SMALL_NODES)
        H5Pset_istore_k(creation, 2);
    H5F_libver_t oldest = variant & H5_VERSION_18 ? H5F_LIBVER_V18 : H5F_LIBVER_EARLIEST;
    H5Pset_libver_bounds(access, variant & H5_VERSION_LATEST ? H5F_LIBVER_LATEST : oldest,
                         H5F_LIBVER_LATEST);
    hid_t file = H5Fcreate(H5_PATH, H5F_ACC_TRUNC, creation, access);
    assert_true(file >= 0);
    H5Pclose(creation);
    H5Pclose(access);
    return file;
}

af_tree *h5_open(void)
{
    af_tree *tree;
    annfeed_error error;
    assert_succeeds(af_tree_open(H5_PATH, &tree, &error));
    return tree;
}

af_tree *h5_finish(hid_t file)
{
    assert_true(H5Fclose(file) >= 0);
    return h5_open();
}

hid_t h5_write(hid_t file, const char *name, hid_t type, int ndim, const hsize_t *shape,
               hid_t creation, const void *items)
{
    hid_t space = H5Screate_simple(ndim, shape, NULL);
    hid_t dataset = H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    assert_true(dataset >= 0);
    H5Sclose(space);
    if (items)
        assert_true(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, items) >= 0);
    return dataset;
}

hid_t h5_write_vector(hid_t file, const char *name, hid_t type, hsize_t length, hid_t creation,
                      const void *items)
{
    return h5_write(file, name, type, 1, &length, creation, items);
}

hid_t h5_chunked(hsize_t length)
{
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(creation, 1, &length);
    return creation;
}

hid_t h5_string_type(size_t size)
{
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, size);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

af_array *h5_array(af_tree *tree, const char *path)
{
    af_array *array;
    annfeed_error error;
    assert_succeeds(af_tree_array(tree, "", path, &array, &error));
    return array;
}

annfeed_status h5_read(const af_array *array, af_values *values, annfeed_error *error)
{
    af_reader reader = {0};
    annfeed_status status = af_read_all(&reader, array, values, error);
    af_reader_free(&reader);
    return status;
}

static af_values read_all(af_tree *tree, const char *path, annfeed_dtype dtype)
{
    af_array *array = h5_array(tree, path);
    assert_int_equal(array->dtype, dtype);
    af_values values = {0};
    annfeed_error error;
    assert_succeeds(h5_read(array, &values, &error));
    af_array_free(array);
    return values;
}

void h5_assert_numbers(af_tree *tree, const char *path, annfeed_dtype dtype, const void *expected,
                       size_t size)
{
    af_values values = read_all(tree, path, dtype);
    assert_int_equal(values.data.size, size);
    assert_memory_equal(values.data.data, expected, size);
    af_values_free(&values);
}

void h5_assert_strings(af_tree *tree, const char *path, const char *const *expected, int64_t count)
{
    af_values values = read_all(tree, path, ANNFEED_STRING);
    annfeed_values view = af_values_view(&values);
    assert_int_equal(view.length, count);
    for (int64_t i = 0; i < count; i++) {
        const char *text = expected[i] ? expected[i] : "";
        assert_int_equal(af_item(&view, i).size, strlen(text));
        assert_memory_equal(af_item(&view, i).data, text, strlen(text));
    }
    af_values_free(&values);
}

void h5_assert_refused(const char *path, annfeed_status status, const char *words)
{
    af_tree *tree = NULL;
    af_array *array = NULL;
    af_values values = {0};
    annfeed_error error = {0};
    annfeed_status got = af_tree_open(H5_PATH, &tree, &error);
    if (got == ANNFEED_OK)
        got = af_tree_array(tree, "", path, &array, &error);
    if (got == ANNFEED_OK)
        got = h5_read(array, &values, &error);
    if (got != status || !strstr(error.message, words))
        fail_msg("expected \"%s\", got status %d: %s", words, got, error.message);
    assert_non_null(strstr(error.message, H5_PATH));
    assert_true(!tree || strstr(error.message + strlen(H5_PATH), path));
    af_values_free(&values);
    af_array_free(array);
    af_tree_release(tree);
}

long h5_find(const char *text, int nth)
{
    static char bytes[1 << 20];
    FILE *file = fopen(H5_PATH, "rb");
    assert_non_null(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    assert_int_equal(fclose(file), 0);
    for (size_t at = 0; at + strlen(text) <= size; at++) {
        if (memcmp(bytes + at, text, strlen(text)) == 0 && nth-- == 0)
            return (long)at;
    }
    fail_msg("the file has too few of \"%s\"", text);
    return -1;
}

void h5_exchange(long position, void *bytes, size_t size)
{
    uint8_t old[64];
    assert_true(size <= sizeof old);
    FILE *file = fopen(H5_PATH, "r+b");
    assert_non_null(file);
    assert_int_equal(pread(fileno(file), old, size, position), size);
    assert_int_equal(pwrite(fileno(file), bytes, size, position), size);
    assert_int_equal(fclose(file), 0);
    memcpy(bytes, old, size);
}
