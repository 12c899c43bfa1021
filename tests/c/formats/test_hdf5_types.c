/* The numbers, strings and records in HDF5 datasets. */
#include "support/hdf5_files.h"

static hid_t two_byte_float(size_t exponent_bits)
{
    hid_t type = H5Tcopy(H5T_IEEE_F32LE);
    H5Tset_fields(type, 15, 15 - exponent_bits, exponent_bits, 0, 15 - exponent_bits);
    H5Tset_size(type, 2);
    H5Tset_ebias(type, ((size_t)1 << (exponent_bits - 1)) - 1);
    return type;
}

static hid_t enumeration(const char *zero, const char *one)
{
    hid_t type = H5Tenum_create(H5T_NATIVE_INT8);
    H5Tenum_insert(type, zero, &(int8_t){0});
    H5Tenum_insert(type, one, &(int8_t){1});
    return type;
}

static hid_t complex_of(hid_t member)
{
    hid_t parent = H5Tcreate(H5T_COMPOUND, 2 * H5Tget_size(member));
    H5Tinsert(parent, "r", 0, member);
    H5Tinsert(parent, "i", H5Tget_size(member), member);
    return parent;
}

static void numbers_get_their_type_and_byte_order(void **state)
{
    (void)state;
    const struct {
        hid_t type;
        annfeed_dtype dtype;
        bool big_endian;
    } cases[] = {
        {H5T_STD_I8BE, ANNFEED_INT8, false},
        {H5T_STD_U16BE, ANNFEED_UINT16, true},
        {H5T_STD_I64LE, ANNFEED_INT64, false},
        {H5T_STD_B8LE, ANNFEED_UINT8, false},
        {two_byte_float(5), ANNFEED_FLOAT16, false},
        {H5T_IEEE_F32BE, ANNFEED_FLOAT32, true},
        {H5T_IEEE_F64LE, ANNFEED_FLOAT64, false},
        {enumeration("FALSE", "TRUE"), ANNFEED_BOOL, false},
        {enumeration("TRUE", "FALSE"), ANNFEED_INT8, false},
        {complex_of(H5T_IEEE_F32LE), ANNFEED_COMPLEX64, false},
        {complex_of(H5T_IEEE_F64BE), ANNFEED_COMPLEX128, true},
    };
    const uint8_t scalar[AF_MAX_ITEM_SIZE] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        hid_t file = h5_create(0);
        h5_write(file, "x", cases[i].type, 0, NULL, H5P_DEFAULT, scalar);
        af_tree *tree = h5_finish(file);
        hid_t native = H5Tcopy(cases[i].type);
        if (cases[i].big_endian)
            H5Tset_order(native, H5T_ORDER_LE);
        uint8_t expected[AF_MAX_ITEM_SIZE];
        uint8_t background[AF_MAX_ITEM_SIZE] = {0};
        memcpy(expected, scalar, sizeof scalar);
        assert_true(H5Tconvert(cases[i].type, native, 1, expected, background, H5P_DEFAULT) >= 0);
        h5_assert_numbers(tree, "x", cases[i].dtype, expected, H5Tget_size(native));
        af_tree_release(tree);
    }
}

static void types_that_would_be_misread_are_refused(void **state)
{
    (void)state;
    hid_t twelve_bits = H5Tcopy(H5T_STD_I16LE);
    H5Tset_precision(twelve_bits, 12);
    hid_t file = h5_create(0);
    h5_write_vector(file, "bfloat16", two_byte_float(8), 2, H5P_DEFAULT, NULL);
    h5_write_vector(file, "twelve", twelve_bits, 2, H5P_DEFAULT, NULL);
    h5_write_vector(file, "ragged", H5Tvlen_create(H5T_NATIVE_INT), 2, H5P_DEFAULT, NULL);
    H5Fclose(file);
    h5_assert_refused("bfloat16", ANNFEED_ERROR_FORMAT, "floats other than IEEE");
    h5_assert_refused("twelve", ANNFEED_ERROR_FORMAT, "unusual width");
    h5_assert_refused("ragged", ANNFEED_ERROR_FORMAT, "varying length");
}

static void fixed_length_strings_lose_their_padding(void **state)
{
    (void)state;
    hid_t spaces = h5_string_type(4);
    H5Tset_strpad(spaces, H5T_STR_SPACEPAD);
    hid_t file = h5_create(0);
    h5_write_vector(file, "nul", h5_string_type(4), 3, H5P_DEFAULT, "a \0\0full\0\0\0\0");
    h5_write_vector(file, "spaces", spaces, 3, H5P_DEFAULT, " a  full    ");
    af_tree *tree = h5_finish(file);
    h5_assert_strings(tree, "nul", (const char *[]){"a ", "full", ""}, 3);
    h5_assert_strings(tree, "spaces", (const char *[]){" a", "full", ""}, 3);
    af_tree_release(tree);
}

static void variable_length_strings_come_from_many_heaps(void **state)
{
    (void)state;
    enum {
        COUNT = 3000,
        LONGEST = 100000
    };
    static char letters[LONGEST + 1];
    static const char *texts[COUNT] = {NULL, "", "Zürich", letters};
    for (size_t i = 0; i < LONGEST; i++)
        letters[i] = (char)('a' + i * i % 23);
    for (size_t i = 4; i < COUNT; i++)
        texts[i] = letters + LONGEST - (i % 10 ? i % 37 : 7 * i);
    hid_t type = h5_string_type(H5T_VARIABLE);
    hid_t compressed = h5_chunked(700);
    H5Pset_shuffle(compressed);
    H5Pset_deflate(compressed, 1);
    hid_t filled = h5_chunked(1);
    H5Pset_fill_value(filled, type, &(const char *){"none"});
    for (int variant = 0; variant < H5_VARIANT_COUNT; variant++) {
        hid_t file = h5_create(H5_VARIANTS[variant]);
        h5_write_vector(file, "contiguous", type, COUNT, H5P_DEFAULT, texts);
        h5_write_vector(file, "compressed", type, COUNT, compressed, texts);
        h5_write_vector(file, "filled", type, 2, filled, NULL);
        af_tree *tree = h5_finish(file);
        h5_assert_strings(tree, "contiguous", texts, COUNT);
        h5_assert_strings(tree, "compressed", texts, COUNT);
        h5_assert_strings(tree, "filled", (const char *[]){"none", "none"}, 2);
        af_tree_release(tree);
    }
}

static void a_damaged_heap_is_an_error(void **state)
{
    (void)state;
    hid_t file = h5_create(0);
    hid_t dataset = h5_write_vector(file, "x", h5_string_type(H5T_VARIABLE), 2, H5P_DEFAULT,
                                    (const char *[]){"one", "two"});
    long reference = (long)H5Dget_offset(dataset);
    H5Fclose(file);
    long heap = h5_find("GCOL", 0);
    struct {
        long position;
        uint32_t value;
        const char *words;
    } cases[] = {
        {heap, 0, "lacks its signature"},
        {heap + 8, UINT32_MAX, "past the end of the file"},
        {heap + 8, 3, "lacks a string"},
        {heap + 16, 0, "lacks a string"},
        {heap + 16, 2, "two strings under one number"},
        {heap + 28, UINT32_MAX, "runs past its end"},
        {reference, UINT32_MAX, "wrong length"},
        {reference + 4, UINT32_MAX, "outside the file"},
        {reference + 12, UINT32_MAX, "lacks a string"},
    };
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        h5_exchange(cases[i].position, &cases[i].value, 4);
        h5_assert_refused("x", ANNFEED_ERROR_CORRUPT, cases[i].words);
        h5_exchange(cases[i].position, &cases[i].value, 4);
    }
}

typedef struct {
    const char *name;
    int16_t count;
    const char *pair[2];
    char code[3];
    double score;
} record;

static hid_t record_type(void)
{
    hid_t text = h5_string_type(H5T_VARIABLE);
    hid_t type = H5Tcreate(H5T_COMPOUND, sizeof(record));
    H5Tinsert(type, "index", offsetof(record, name), text);
    H5Tinsert(type, "count", offsetof(record, count), H5T_NATIVE_INT16);
    H5Tinsert(type, "pair", offsetof(record, pair), H5Tarray_create2(text, 1, (hsize_t[]){2}));
    H5Tinsert(type, "code", offsetof(record, code), h5_string_type(3));
    H5Tinsert(type, "a/b", offsetof(record, score), H5T_NATIVE_DOUBLE);
    return type;
}

/* Each variable-length string moves the fields after it. */
static void fields_are_found_at_their_place_in_the_file(void **state)
{
    (void)state;
    static const record records[] = {{"first", 1, {"p", "q"}, "ab", 0.5},
                                     {"second", -2, {"r", "s"}, "c", 8}};
    for (int variant = 0; variant < H5_VARIANT_COUNT; variant++) {
        hid_t file = h5_create(H5_VARIANTS[variant]);
        h5_write_vector(file, "obs", record_type(), 2, variant % 2 ? h5_chunked(1) : H5P_DEFAULT,
                        records);
        af_tree *tree = h5_finish(file);
        af_names fields = {0};
        char text[64];
        assert_int_equal(af_tree_list(tree, "", "obs", &fields, NULL), ANNFEED_OK);
        assert_string_equal(af_names_join(&fields, text, sizeof text),
                            "index, count, pair, code, a/b");
        af_names_free(&fields);
        h5_assert_strings(tree, "obs/index", (const char *[]){"first", "second"}, 2);
        h5_assert_numbers(tree, "obs/count", ANNFEED_INT16, (int16_t[]){1, -2}, 4);
        h5_assert_strings(tree, "obs/code", (const char *[]){"ab", "c"}, 2);
        h5_assert_numbers(tree, "obs/a/b", ANNFEED_FLOAT64, (double[]){0.5, 8}, 16);
        af_tree_release(tree);
    }
    h5_assert_refused("obs", ANNFEED_ERROR_FORMAT, "records");
}

static void a_field_has_its_own_part_of_the_fill_value(void **state)
{
    (void)state;
    hid_t type = H5Tcreate(H5T_COMPOUND, 8);
    H5Tinsert(type, "text", 0, h5_string_type(6));
    H5Tinsert(type, "number", 6, H5T_STD_U16BE);
    hid_t creation = h5_chunked(1);
    H5Pset_fill_value(creation, type, "none\0\0\1\2");
    hid_t file = h5_create(0);
    h5_write_vector(file, "obs", type, 1, creation, NULL);
    af_tree *tree = h5_finish(file);
    h5_assert_strings(tree, "obs/text", (const char *[]){"none"}, 1);
    h5_assert_numbers(tree, "obs/number", ANNFEED_UINT16, (uint16_t[]){0x102}, 2);
    af_tree_release(tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(numbers_get_their_type_and_byte_order),
        scratch_test(types_that_would_be_misread_are_refused),
        scratch_test(fixed_length_strings_lose_their_padding),
        scratch_test(variable_length_strings_come_from_many_heaps),
        scratch_test(a_damaged_heap_is_an_error),
        scratch_test(fields_are_found_at_their_place_in_the_file),
        scratch_test(a_field_has_its_own_part_of_the_fill_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
