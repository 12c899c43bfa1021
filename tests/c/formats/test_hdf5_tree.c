/* The groups and attributes of HDF5 files, and the life of an open file. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/hdf5_files.h"

static const int32_t NUMBERS[] = {3, 1, 4, 1, 5, 9};

static hid_t create_with_numbers(unsigned variant)
{
    hid_t file = h5_create(variant);
    H5Gcreate2(file, "group", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    h5_write_vector(file, "group/x", H5T_NATIVE_INT32, AF_COUNT(NUMBERS), h5_chunked(2), NUMBERS);
    return file;
}

static void assert_numbers(af_tree *tree)
{
    h5_assert_numbers(tree, "group/x", ANNFEED_INT32, NUMBERS, sizeof NUMBERS);
}

static void add_attribute(hid_t object, const char *name, hid_t type, int ndim, hsize_t length,
                          const void *items)
{
    hid_t space = H5Screate_simple(ndim, (hsize_t[]){length, 1}, NULL);
    hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    assert_true(H5Awrite(attribute, type, items) >= 0);
}

static void paths_lead_to_nodes_or_to_nothing(void **state)
{
    (void)state;
    hid_t file = create_with_numbers(0);
    H5Lcreate_soft("/group", file, "alias", H5P_DEFAULT, H5P_DEFAULT);
    H5Lcreate_soft("/gone/away", file, "dangling", H5P_DEFAULT, H5P_DEFAULT);
    af_tree *tree = h5_finish(file);
    const struct {
        const char *path;
        af_node_kind kind;
    } cases[] = {
        {"", AF_NODE_GROUP},        {"/group/", AF_NODE_GROUP},    {"group/x", AF_NODE_ARRAY},
        {"alias/x", AF_NODE_ARRAY}, {"group/x/y", AF_NODE_ABSENT}, {"no/such", AF_NODE_ABSENT},
        {"..", AF_NODE_ABSENT},
    };
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        af_node node;
        assert_int_equal(af_tree_node(tree, "", cases[i].path, &node, NULL), ANNFEED_OK);
        assert_int_equal(node.kind, cases[i].kind);
        af_node_free(&node);
    }
    af_names children = {0};
    char text[64];
    assert_int_equal(af_tree_list(tree, "", "", &children, NULL), ANNFEED_OK);
    assert_string_equal(af_names_join(&children, text, sizeof text), "alias, dangling, group");
    af_names_free(&children);
    af_tree_release(tree);
    h5_assert_refused("group", ANNFEED_ERROR_FORMAT, "it is a group");
    h5_assert_refused("dangling", ANNFEED_ERROR_FORMAT, "it is missing");
}

static void links_that_cannot_be_followed_are_refused(void **state)
{
    (void)state;
    hid_t file = h5_create(0);
    H5Lcreate_external("annfeed-absent.h5", "/X", file, "far", H5P_DEFAULT, H5P_DEFAULT);
    H5Lcreate_soft("/far", file, "near", H5P_DEFAULT, H5P_DEFAULT);
    H5Fclose(file);
    h5_assert_refused("far", ANNFEED_ERROR_NOT_FOUND, "annfeed-absent.h5: no such file");
    h5_assert_refused("near/data", ANNFEED_ERROR_FORMAT, "link to another file");
}

static void attributes_become_json(void **state)
{
    (void)state;
    hid_t boolean = H5Tenum_create(H5T_NATIVE_INT8);
    H5Tenum_insert(boolean, "FALSE", &(int8_t){0});
    H5Tenum_insert(boolean, "TRUE", &(int8_t){1});
    hid_t ascii = h5_string_type(H5T_VARIABLE);
    H5Tset_cset(ascii, H5T_CSET_ASCII);
    json_object *expected = json_tokener_parse(
        "{\"text\": \"né\", \"texts\": [\"a\", \"\"], \"fixed\": \"ab\", \"shape\": [258, -1],"
        " \"large\": 18446744073709551615, \"half\": [0.5], \"ordered\": true, \"none\": [],"
        " \"target\": \"/group/x\"}");
    for (int variant = 0; variant < H5_VARIANT_COUNT; variant++) {
        hid_t file = create_with_numbers(H5_VARIANTS[variant]);
        hobj_ref_t reference = 0;
        add_attribute(file, "null reference", H5T_STD_REF_OBJ, 0, 1, &reference);
        H5Rcreate(&reference, file, "group/x", H5R_OBJECT, -1);
        add_attribute(file, "target", H5T_STD_REF_OBJ, 0, 1, &reference);
        add_attribute(file, "text", h5_string_type(H5T_VARIABLE), 0, 1, (const char *[]){"né"});
        add_attribute(file, "texts", ascii, 1, 2, (const char *[]){"a", NULL});
        add_attribute(file, "fixed", h5_string_type(4), 0, 1, "ab\0");
        add_attribute(file, "shape", H5T_STD_I16BE, 1, 2, "\1\2\xff\xff");
        add_attribute(file, "large", H5T_NATIVE_UINT64, 0, 1, &(uint64_t){UINT64_MAX});
        add_attribute(file, "half", H5T_NATIVE_FLOAT, 1, 1, &(float){0.5F});
        add_attribute(file, "ordered", boolean, 0, 1, "\1");
        add_attribute(file, "none", H5T_NATIVE_DOUBLE, 1, 0, "");
        add_attribute(file, "matrix", H5T_NATIVE_INT32, 2, 2, NUMBERS);
        add_attribute(file, "opaque", H5Tcreate(H5T_OPAQUE, 1), 0, 1, "?");
        af_tree *tree = h5_finish(file);
        af_node node;
        annfeed_error error;
        assert_succeeds(af_tree_node(tree, "", "", &node, &error));
        if (!json_object_equal(node.attributes, expected))
            fail_msg("%s", json_object_to_json_string(node.attributes));
        af_node_free(&node);
        af_tree_release(tree);
    }
    json_object_put(expected);
}

/* libhdf5 1.10 itself loops for ever on this heap. */
static void an_attribute_in_a_zeroed_heap_is_an_error(void **state)
{
    (void)state;
    hid_t file = h5_create(0);
    add_attribute(file, "encoding-type", h5_string_type(H5T_VARIABLE), 0, 1,
                  (const char *[]){"anndata"});
    H5Fclose(file);
    h5_exchange(h5_find("GCOL", 0) + 16, (uint8_t[64]){0}, 64);
    af_tree *tree = h5_open();
    af_node node;
    annfeed_error error;
    assert_fails_with(af_tree_node(tree, "", "", &node, &error), ANNFEED_ERROR_CORRUPT,
                      "attribute 'encoding-type': the string heap");
    af_tree_release(tree);
}

static void a_cut_file_says_so(void **state)
{
    (void)state;
    for (int variant = 0; variant < H5_VARIANT_COUNT; variant++) {
        H5Fclose(create_with_numbers(H5_VARIANTS[variant]));
        long start = h5_find("\x89HDF", 0);
        for (long kept = 1000; kept >= 10; kept /= 10) {
            assert_int_equal(truncate(H5_PATH, start + kept / 2 + 5), 0);
            h5_assert_refused("group/x", ANNFEED_ERROR_CORRUPT, "cut short");
        }
    }
}

static void a_rewritten_file_is_seen_afresh_and_ends_the_old_tree(void **state)
{
    (void)state;
    af_tree *old = h5_finish(create_with_numbers(H5_VERSION_LATEST));
    af_array *array = h5_array(old, "group/x");
    af_values values = {0};
    assert_int_equal(h5_read(array, &values, NULL), ANNFEED_OK);

    hid_t file = h5_create(0);
    h5_write_vector(file, "other", H5T_NATIVE_INT32, 2, H5P_DEFAULT, NUMBERS);
    af_tree *new = h5_finish(file);
    h5_assert_numbers(new, "other", ANNFEED_INT32, NUMBERS, 8);
    af_node node;
    assert_int_equal(af_tree_node(old, "", "group", &node, NULL), ANNFEED_ERROR_CHANGED);
    assert_int_equal(h5_read(array, &values, NULL), ANNFEED_ERROR_CHANGED);
    af_values_free(&values);
    af_array_free(array);
    af_tree_release(old);
    af_tree_release(new);
}

static void *read_repeatedly(void *array)
{
    af_values values = {0};
    bool right = true;
    for (int i = 0; i < 20 && right; i++)
        right = h5_read(array, &values, NULL) == ANNFEED_OK &&
                memcmp(values.data.data, NUMBERS, sizeof NUMBERS) == 0;
    af_values_free(&values);
    return right ? array : NULL;
}

static void many_trees_share_a_few_handles_among_threads(void **state)
{
    (void)state;
    enum {
        TREES = 20
    };
    H5Fclose(create_with_numbers(H5_VERSION_LATEST));
    af_array *arrays[TREES];
    pthread_t threads[TREES];
    for (int i = 0; i < TREES; i++) {
        af_tree *tree = h5_open();
        arrays[i] = h5_array(tree, "group/x");
        af_tree_release(tree);
    }
    assert_in_range(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE), 1, 16);
    for (int i = 0; i < TREES; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, read_repeatedly, arrays[i]), 0);
    for (int i = 0; i < TREES; i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
        af_array_free(arrays[i]);
    }
    assert_int_equal(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE | H5F_OBJ_DATASET), 0);
}

static void parent_and_child_read_at_once_after_fork(void **state)
{
    (void)state;
    af_tree *tree = h5_finish(create_with_numbers(H5_VERSION_LATEST));
    af_array *array = h5_array(tree, "group/x");
    pid_t child = fork();
    bool right = read_repeatedly(array) != NULL;
    if (child == 0)
        _exit(!right);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(right);
    af_array_free(array);
    af_tree_release(tree);
}

static herr_t count_failure(hid_t stack, void *count)
{
    (void)stack;
    ++*(int *)count;
    return 0;
}

static void the_host_program_keeps_its_own_use_of_the_library(void **state)
{
    (void)state;
    H5Fclose(create_with_numbers(0));
    h5_exchange(h5_find("SNOD", 0), (char[]){"????"}, 4);
    static int failures;
    H5Eset_auto2(H5E_DEFAULT, count_failure, &failures);
    h5_assert_refused("group/x", ANNFEED_ERROR_CORRUPT, "HDF5 cannot read it");
    assert_int_equal(failures, 0);
    H5Dclose(H5I_INVALID_HID);
    assert_int_equal(failures, 1);

    af_tree *tree = h5_finish(create_with_numbers(H5_VERSION_LATEST));
    assert_numbers(tree);
    H5close();
    assert_numbers(tree);
    hid_t writable = H5Fopen(H5_PATH, H5F_ACC_RDWR, H5P_DEFAULT);
    assert_true(writable >= 0);
    H5Fclose(writable);
    af_tree_release(tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(paths_lead_to_nodes_or_to_nothing),
        scratch_test(links_that_cannot_be_followed_are_refused),
        scratch_test(attributes_become_json),
        scratch_test(an_attribute_in_a_zeroed_heap_is_an_error),
        scratch_test(a_cut_file_says_so),
        scratch_test(a_rewritten_file_is_seen_afresh_and_ends_the_old_tree),
        scratch_test(many_trees_share_a_few_handles_among_threads),
        scratch_test(parent_and_child_read_at_once_after_fork),
        scratch_test(the_host_program_keeps_its_own_use_of_the_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
