#include <stdio.h>

#include "support/outcome.h"
#include "support/scratch_dir.h"
#include "support/zarr_store.h"

#define TRANSPOSE(order) "{'name':'transpose','configuration':{'order':" order "}}"
#define CUBE "'shape':[2,3,4]," V3_CHUNKS("[2,3,4]")

static annfeed_error error;

static af_array *make_typed(int version, const char *type, const char *fill)
{
    char changes[200];
    (void)snprintf(changes, sizeof changes, "'%s':'%s','fill_value':%s",
                   version == 2 ? "dtype" : "data_type", type, fill);
    return make_array(version, changes);
}

static void fill_values_have_the_bits_numpy_gives(void **state)
{
    (void)state;
    const struct {
        int version;
        const char *type, *fill;
        uint64_t bits[2];
    } cases[] = {
        {3, "bool", "true", {1}},
        {3, "int8", "-128", {0x80}},
        {3, "int64", "-9223372036854775807", {0x8000000000000001}},
        {3, "uint64", "18446744073709551615", {UINT64_MAX}},
        {3, "float16", "0.1", {0x2e66}},
        {3, "float16", "-65504", {0xfbff}},
        {3, "float16", "2047.9", {0x6800}},
        {3, "float16", "6e-8", {1}},
        {3, "float16", "'NaN'", {0x7e00}},
        {3, "float32", "-0.0", {0x80000000}},
        {3, "float32", "'-Infinity'", {0xff800000}},
        {3, "float32", "'0x7fc00001'", {0x7fc00001}},
        {3, "float64", "'Infinity'", {0x7ff0000000000000}},
        {3, "complex64", "[1,'NaN']", {0x7fc000003f800000}},
        {3, "complex128", "[-2,0.5]", {0xc000000000000000, 0x3fe0000000000000}},
        {2, ">i2", "258", {258}},
        {2, "<u4", "7.0", {7}},
        {2, "<f4", "NaN", {0x7fc00000}},
        {2, "<f8", "null", {0}},
    };
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        af_array *array = make_typed(cases[i].version, cases[i].type, cases[i].fill);
        assert_memory_equal(array->fill, cases[i].bits, sizeof array->fill);
        assert_int_equal(array->big_endian, cases[i].type[0] == '>');
        af_array_free(array);
    }
}

static void string_fill_values_are_decoded(void **state)
{
    (void)state;
    const char *cases[][3] = {
        {"|S5", "'YWJjZA=='", "abcd"}, {"<U2", "'YW'", "YW"}, {"|S2", "''", ""}};
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        af_array *array = make_typed(2, cases[i][0], cases[i][1]);
        assert_string_equal(array->fill_string, cases[i][2]);
        af_array_free(array);
    }
}

static void codecs_keep_the_order_of_writing(void **state)
{
    (void)state;
    const char *changes[] = {
        [2] = "'filters':[{'id':'shuffle','elementsize':2},{'id':'lz4'}],'compressor':{'id':'"
              "crc32c'}",
        [3] = "'data_type':'int16','codecs':['bytes','numcodecs.shuffle','numcodecs.lz4','crc32c']",
    };
    for (int version = 2; version <= 3; version++) {
        af_array *array = make_array(version, changes[version]);
        assert_int_equal(array->codecs.count, 3);
        assert_int_equal(array->codecs.steps[0].item_size, 2);
        assert_int_equal(array->codecs.steps[1].kind, AF_CODEC_LZ4);
        assert_int_equal(array->codecs.steps[2].kind, AF_CODEC_CRC32C);
        af_array_free(array);
    }
}

static void transpositions_compose(void **state)
{
    (void)state;
    af_array *array =
        make_array(3, CUBE ",'codecs':[" TRANSPOSE("[1,2,0]") "," TRANSPOSE("[0,2,1]") ",'bytes']");
    assert_true(array->transposed);
    assert_memory_equal(array->axis_order, ((int[]){1, 0, 2}), 3 * sizeof(int));
    af_array_free(array);
    array = make_array(3, CUBE ",'codecs':[" TRANSPOSE("[0,1,2]") ",'bytes']");
    assert_false(array->transposed);
    af_array_free(array);
}

typedef struct {
    int version;
    const char *changes;
    const char *message;
} refusal;

static void assert_refused(const refusal *cases, size_t count, annfeed_status status)
{
    for (size_t i = 0; i < count; i++) {
        write_array(cases[i].version, cases[i].changes);
        af_array *array;
        assert_fails_with(try_array(&array, &error), status, cases[i].message);
        assert_memory_equal(error.message, "s: x: ", 6);
        af_tree *tree = open_tree();
        af_node node;
        assert_succeeds(af_tree_node(tree, "", "x", &node, &error));
        bool has_fields = strstr(cases[i].changes, "'dtype':[[");
        assert_int_equal(node.kind, has_fields ? AF_NODE_RECORDS : AF_NODE_ARRAY);
        af_node_free(&node);
        af_tree_release(tree);
    }
}

static void what_is_not_supported_is_refused_by_name(void **state)
{
    (void)state;
    const refusal cases[] = {
        {2, "'filters':[{'id':'categorize'}]", "codec categorize is not supported"},
        {2, "'filters':[{'id':'delta','dtype':'>i4'}]", "codec delta is not supported with"},
        {2, "'filters':[{'id':'fixedscaleoffset'}]",
         "codec fixedscaleoffset is not supported with"},
        {2, "'compressor':{'id':'lzma'}", "codec lzma"},
        {2, "'compressor':{'id':'crc32c','location':'start'}", "checksum at the start"},
        {2, "'dtype':'|O','filters':[{'id':'pickle'}]", "object codec pickle"},
        {2, "'dtype':'<M8[Y]'", "<M8[Y]"},
        {2, "'dtype':'<f16'", "<f16"},
        {2, "'dtype':[['a','<i4']]", "data type [[\"a\""},
        {2, "'shape':[1,1,1,1,1,1,1,1,1]", "9 dimensions"},
        {3, "'data_type':'bfloat16'", "bfloat16"},
        {3, "'codecs':['bytes','lz4']", "codec lz4"},
        {3, "'codecs':['numcodecs.packbits','bytes']", "codec numcodecs.packbits"},
        {3, "'chunk_grid':{'name':'rectilinear'}", "chunk grid rectilinear"},
        {3, "'chunk_key_encoding':'fanout'", "fanout"},
        {3, "'storage_transformers':[{'name':'manifest'}]", "storage transformer manifest"},
        {3, "'scale':{'must_understand':true}", "extension scale"},
        {3, "'codecs':['bytes','sharding_indexed']", "after another codec"},
        {3, V3_SHARDS("[2]", "['sharding_indexed']", CHECKED_INDEX), "inside a shard"},
        {3, V3_SHARDS("[2]", "['bytes']", "'index_codecs':['bytes','gzip']"), "index codec gzip"},
        {3, V3_CHUNKS("[1000000000]") "," V3_SHARDS("[1]", "['bytes']", CHECKED_INDEX),
         "fewer chunks"},
    };
    assert_refused(cases, AF_COUNT(cases), ANNFEED_ERROR_FORMAT);
    af_array_free(make_array(3, "'scale':{'must_understand':false}"));
}

static void metadata_that_makes_no_sense_is_damage(void **state)
{
    (void)state;
    const refusal cases[] = {
        {2, "'shape':[-1]", "invalid shape"},
        {2, "'shape':[1e3]", "invalid shape"},
        {2, "'shape':[99999999999999999999]", "invalid shape"},
        {2, "'shape':[4000000000,4000000000],'chunks':[1,1]", "impossibly large"},
        {2, "'chunks':[4,4]", "invalid chunk shape"},
        {2, "'chunks':[0]", "chunks of 0"},
        {2, "'order':'K'", "invalid order"},
        {2, "'dimension_separator':'-'", "invalid key separator"},
        {2, "'filters':{'id':'delta'}", "invalid list of filters"},
        {2, "'dtype':'|O'", "invalid list of filters"},
        {2, "'dtype':'|S3','fill_value':'a b'", "invalid fill value"},
        {3, "'fill_value':2147483648", "invalid fill value"},
        {3, "'fill_value':0.5", "invalid fill value"},
        {3, "'data_type':'uint8','fill_value':-1", "invalid fill value"},
        {3, "'data_type':'float32','fill_value':'0x7fc0'", "invalid fill value"},
        {3, "'data_type':'string'", "invalid codec for its data type"},
        {3, "'data_type':{'name':'fixed_length_utf32','configuration':{'length_bytes':6}}",
         "invalid data type"},
        {3, "'codecs':[]", "invalid list of codecs"},
        {3, "'codecs':['zstd','bytes']", "invalid order of codecs"},
        {3, "'codecs':['bytes','bytes']", "invalid order of codecs"},
        {3, CUBE ",'codecs':[" TRANSPOSE("[0,0,1]") ",'bytes']", "invalid axis order"},
        {3, CUBE ",'codecs':[" TRANSPOSE("[0,1,30]") ",'bytes']", "invalid axis order"},
        {3, V3_SHARDS("[3]", "['bytes']", CHECKED_INDEX), "invalid inner chunk shape"},
        {3, V3_SHARDS("[0]", "['bytes']", CHECKED_INDEX), "invalid inner chunk shape"},
    };
    assert_refused(cases, AF_COUNT(cases), ANNFEED_ERROR_CORRUPT);
}

static annfeed_status parse(const char *type, const char *bytes, size_t size, af_values *strings)
{
    char changes[200];
    (void)snprintf(changes, sizeof changes, "'chunks':[2],'dtype':'%s','filters':[%s]", type,
                   type[1] == 'O' ? "{'id':'vlen-utf8'}" : "");
    af_array *array = make_array(2, changes);
    af_values_reset(strings, ANNFEED_STRING);
    annfeed_status status = array->backend->parse_strings(
        array, (af_bytes){(const uint8_t *)bytes, size}, 2, NULL, strings, &error);
    af_array_free(array);
    return status;
}

#define PARSE(type, literal) parse(type, literal, sizeof(literal) - 1, &strings)

static void assert_split(const af_values *strings, const char *text, int64_t first, int64_t total)
{
    annfeed_values view = af_values_view(strings);
    assert_int_equal(view.offsets[1], first);
    assert_int_equal(view.offsets[2], total);
    assert_memory_equal(view.data, text, (size_t)total);
}

static void strings_become_utf8_and_stay_within_their_chunk(void **state)
{
    (void)state;
    af_values strings = AF_STRINGS;
    assert_succeeds(PARSE("|O", "\2\0\0\0\0\0\0\0\2\0\0\0hi"));
    assert_split(&strings, "hi", 0, 2);
    assert_succeeds(PARSE("|S3", "x\0yz\0\0"));
    assert_split(&strings, "x\0yz", 3, 4);
    assert_succeeds(PARSE(">U2", "\0\0\1\0\0\0\0\0\0\1\xf6\0\0\0\x20\xac"));
    assert_split(&strings, "\xc4\x80\xf0\x9f\x98\x80\xe2\x82\xac", 2, 9);
    assert_fails_with(PARSE("<U1", "x\0\0\0\0\0\x11\0"), ANNFEED_ERROR_CORRUPT, "not a character");
    assert_fails_with(PARSE("|O", "\2\0"), ANNFEED_ERROR_CORRUPT, "not hold 2 strings");
    assert_fails_with(PARSE("|O", "\1\0\0\0\0\0\0\0"), ANNFEED_ERROR_CORRUPT, "not hold 2 strings");
    assert_fails_with(PARSE("|O", "\2\0\0\0\0\0\0\0\0"), ANNFEED_ERROR_CORRUPT,
                      "string 1 runs past");
    assert_fails_with(PARSE("|O", "\2\0\0\0\3\0\0\0hi"), ANNFEED_ERROR_CORRUPT,
                      "string 0 runs past");
    af_values_free(&strings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(fill_values_have_the_bits_numpy_gives),
        scratch_test(string_fill_values_are_decoded),
        scratch_test(codecs_keep_the_order_of_writing),
        scratch_test(transpositions_compose),
        scratch_test(what_is_not_supported_is_refused_by_name),
        scratch_test(metadata_that_makes_no_sense_is_damage),
        scratch_test(strings_become_utf8_and_stay_within_their_chunk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
