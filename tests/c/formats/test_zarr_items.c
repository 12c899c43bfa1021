/* Zarr v2's structured types, and its filters on numbers. */
#include "array/scatter.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"
#include "support/zarr_store.h"

#define FIELDS "'dtype':[['n','|i1'],['a/b','>i2',[2,2]],['s','|S2']]"

static annfeed_error error;

static void assert_rows(af_array *array, annfeed_dtype dtype, const void *expected, size_t size)
{
    uint8_t rows[2][32];
    af_reader reader = {0};
    assert_int_equal(array->dtype, dtype);
    assert_int_equal((size_t)array->row_items * annfeed_dtype_size(dtype), size / 2);
    assert_succeeds(af_scatter_rows(&reader, array, (int64_t[]){0, 1}, (void *[]){rows[0], rows[1]},
                                    2, (af_output){.dtype = dtype}, &error));
    assert_memory_equal(rows[0], expected, size / 2);
    assert_memory_equal(rows[1], (const uint8_t *)expected + size / 2, size / 2);
    af_reader_free(&reader);
    af_array_free(array);
}

static annfeed_status open_field(const char *name, af_array **array)
{
    af_tree *tree = open_tree();
    annfeed_status status = af_tree_array(tree, "x", name, array, &error);
    af_tree_release(tree);
    return status;
}

static void each_field_is_an_array(void **state)
{
    (void)state;
    write_array(2, FIELDS ",'shape':[2],'chunks':[2],'fill_value':'AAAAAAAAAAAAAAA='");
    scratch_write("s/x/0",
                  "\7\0\1\0\2\0\3\1\0ab"
                  "\11\0\5\0\6\0\7\377\377c\0",
                  22);
    af_array *array;
    assert_succeeds(open_field("n", &array));
    assert_rows(array, ANNFEED_INT8, (int8_t[]){7, 9}, 2);
    assert_succeeds(open_field("a/b", &array));
    assert_int_equal(array->ndim, 3);
    assert_rows(array, ANNFEED_INT16, (int16_t[]){1, 2, 3, 256, 5, 6, 7, -1}, 16);
    assert_fails_with(open_field("a", &array), ANNFEED_ERROR_FORMAT, "no such array");
}

static void records_that_would_be_misread_are_refused(void **state)
{
    (void)state;
    const struct {
        const char *changes;
        annfeed_status status;
        const char *message;
    } cases[] = {
        {FIELDS ",'fill_value':'AQAAAAAAAAAAAAA='", ANNFEED_ERROR_FORMAT, "zeros for their fill"},
        {FIELDS ",'shape':[2,2],'chunks':[2,2]", ANNFEED_ERROR_FORMAT, "in one dimension"},
        {"'dtype':[['n','|i1'],['o','|O']]", ANNFEED_ERROR_FORMAT, "field"},
        {"'dtype':[['n','|i1',[0]]]", ANNFEED_ERROR_CORRUPT, "invalid field"},
        {"'dtype':[['n','<i8',[4000000000,4000000000]]]", ANNFEED_ERROR_CORRUPT, "invalid field"},
    };
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        write_array(2, cases[i].changes);
        af_array *array;
        assert_fails_with(open_field("n", &array), cases[i].status, cases[i].message);
    }
}

static void filters_are_undone_last_first(void **state)
{
    (void)state;
    af_array *array = make_array(
        2, "'shape':[2,2],'chunks':[2,2],'dtype':'<f4','filters':["
           "{'id':'fixedscaleoffset','dtype':'<f4','astype':'<i2','scale':4,'offset':10},"
           "{'id':'delta','dtype':'<i2','astype':'|i1'}]");
    scratch_write("s/x/0.0", (int8_t[]){100, 100, -1, 127}, 4);
    assert_rows(array, ANNFEED_FLOAT32, (float[]){35, 60, 59.75F, 91.5F}, 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_field_is_an_array),
        scratch_test(records_that_would_be_misread_are_refused),
        scratch_test(filters_are_undone_last_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
