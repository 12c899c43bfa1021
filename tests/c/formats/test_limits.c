/* What docs/reference/limits.md states: a claim beyond a limit is refused, and what is real is not.
 */
#include <blosc.h>
#include <stdio.h>
#include <unistd.h>

#include "anndata/sparse.h"
#include "annfeed/gene_file.h"
#include "array/gather.h"
#include "dataset/gene_list.h"
#include "support/codec_writers.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"
#include "support/zarr_store.h"

#define STRINGS "'dtype':'|O','filters':[{'id':'vlen-utf8'}]"
#define NINE(text) text text text text text text text text text

static annfeed_error error;

/* The caller frees it. */
static char *repeated(const char *text, size_t count)
{
    size_t size = strlen(text);
    char *all = calloc(count * size + 1, 1);
    assert_non_null(all);
    for (size_t i = 0; i < count * size; i++)
        all[i] = text[i % size];
    return all;
}

static void write_v2_array(const char *path, const char *shape, const char *chunks,
                           const char *type)
{
    char key[64];
    (void)snprintf(key, sizeof key, "s/%s/.zarray", path);
    write_json(key, "{'zarr_format':2,'order':'C','shape':[%s],'chunks':[%s],%s}", shape, chunks,
               type);
}

static void write_v2_group(const char *path, const char *attributes)
{
    char key[64];
    write_json("s/.zgroup", V2_GROUP);
    (void)snprintf(key, sizeof key, "s/%s/.zgroup", path);
    write_json(key, V2_GROUP);
    (void)snprintf(key, sizeof key, "s/%s/.zattrs", path);
    write_json(key, "%s", attributes);
}

static annfeed_status open_root(void)
{
    af_tree *tree;
    annfeed_status status = af_tree_open("s", &tree, &error);
    af_tree_release(tree);
    return status;
}

static annfeed_status open_nested(size_t depth)
{
    char *opening = repeated("[", depth - 1);
    char *closing = repeated("]", depth - 1);
    write_json("s/zarr.json", "{'zarr_format':3,'node_type':'group','a':%s%s}", opening, closing);
    free(opening);
    free(closing);
    return open_root();
}

static void metadata_is_limited_in_size_and_nesting(void **state)
{
    (void)state;
    assert_succeeds(open_nested(128));
    assert_fails_with(open_nested(129), ANNFEED_ERROR_FORMAT, "too deeply nested");
    char *lists = repeated("[],", 250000);
    write_json("s/zarr.json", "{'zarr_format':3,'node_type':'group','a':[%s0]}", lists);
    free(lists);
    assert_fails_with(open_root(), ANNFEED_ERROR_FORMAT, "too large");
    assert_int_equal(truncate("s/zarr.json", (off_t)(512 * AF_MIB + 1)), 0);
    assert_fails_with(open_root(), ANNFEED_ERROR_FORMAT, "too large");
    write_array(2, "");
    write_json("s/.zattrs", "{}");
    assert_int_equal(truncate("s/.zattrs", (off_t)(16 * AF_MIB + 1)), 0);
    assert_fails_with(open_root(), ANNFEED_ERROR_FORMAT, "too large");
}

static void an_array_is_refused_on_its_description(void **state)
{
    (void)state;
    char *text = repeated("a", 4097);
    char *long_fill = af_format(STRINGS ",'fill_value':'%s'", text);
    const char *const cases[][2] = {
        {"'dtype':'|u1','chunks':[2147483649],'compressor':{'id':'zstd'}", "more than 2 GiB"},
        {"'dtype':'|S67108865','chunks':[1]", "the limit is 64 MiB"},
        {"'filters':[" NINE("{'id':'zlib'},") "0]", "more than 8 codecs"},
        {"'shape':[" NINE("1,") "1]", "the limit is 8"},
        {long_fill, "longer than 4096 bytes"},
    };
    af_array *array;
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        write_array(2, cases[i][0]);
        assert_fails_with(try_array(&array, &error), ANNFEED_ERROR_FORMAT, cases[i][1]);
    }
    af_array_free(make_array(2, "'dtype':'|u1','chunks':[2147483648],'compressor':{'id':'zstd'}"));
    af_array_free(
        make_array(3, V3_CHUNKS("[134217728]") "," V3_SHARDS("[1]", "['bytes']", CHECKED_INDEX)));
    write_array(3, V3_CHUNKS("[134217729]") "," V3_SHARDS("[1]", "['bytes']", CHECKED_INDEX));
    assert_fails_with(try_array(&array, &error), ANNFEED_ERROR_FORMAT, "fewer chunks");
    af_tree *tree = open_tree();
    text[AF_MAX_KEY] = '\0';
    assert_fails_with(af_tree_array(tree, "", text, &array, &error), ANNFEED_ERROR_FORMAT,
                      "longer than 1023 bytes");
    af_tree_release(tree);
    free(long_fill);
    free(text);
}

static annfeed_status decode(af_codec_kind kind, af_bytes stored, size_t size)
{
    af_codec_chain chain = {{{.kind = kind}}, 1};
    annfeed_status status = decode_and_compare(&(af_encoded){&chain, 0, stored, size}, ANY_BYTES);
    (void)snprintf(error.message, sizeof error.message, "%s", decode_failure());
    return status;
}

static void a_few_bytes_cannot_claim_a_gigabyte(void **state)
{
    (void)state;
    static const struct {
        af_codec_kind kind;
        uint8_t bytes[20];
    } cases[] = {
        {AF_CODEC_ZSTD, {0x28, 0xb5, 0x2f, 0xfd}},
        {AF_CODEC_GZIP, {0x1f, 0x8b}},
        {AF_CODEC_ZLIB, {0x78}},
        {AF_CODEC_LZF, {0}},
        {AF_CODEC_LZ4, {0, 0, 0, 0x40}},
        {AF_CODEC_LZ4_HDF5, {0, 0, 0, 0, 0x40, 0, 0, 0, 0x40}},
        {AF_CODEC_BLOSC, {2, 1, 0x80, 1, 0, 0, 0, 0x40, 0, 0, 0, 0x40, 20}},
    };
    for (size_t i = 0; i < AF_COUNT(cases); i++)
        assert_fails_with(decode(cases[i].kind, (af_bytes){cases[i].bytes, 20}, AF_GIB),
                          ANNFEED_ERROR_CORRUPT, "bytes cannot decode to 1073741824");
}

static void the_best_compression_is_believed(void **state)
{
    (void)state;
    af_bytes zeros = {calloc(AF_MIB, 1), AF_MIB};
    static uint8_t stored[64 * AF_KIB];
    for (af_codec_kind kind = AF_CODEC_BLOSC; kind <= AF_CODEC_LZF; kind++) {
        af_buffer chunk = write_codec((af_codec){.kind = kind}, zeros);
        assert_succeeds(decode(kind, af_buffer_bytes(&chunk), zeros.size));
        assert_succeeds(decode(kind, af_buffer_bytes(&chunk), AF_SIZE_UNKNOWN));
        af_buffer_free(&chunk);
    }
    static const char *const compressors[] = {"blosclz", "lz4", "zlib", "zstd"};
    for (size_t i = 0; i < AF_COUNT(compressors); i++) {
        int size = blosc_compress_ctx(6, BLOSC_NOSHUFFLE, 1, zeros.size, zeros.data, stored,
                                      sizeof stored, compressors[i], zeros.size, 1);
        assert_succeeds(decode(AF_CODEC_BLOSC, (af_bytes){stored, (size_t)size}, zeros.size));
    }
    free((void *)zeros.data);
}

static void a_long_chunk_that_is_not_stored_takes_no_room(void **state)
{
    (void)state;
    static const char *const cases[] = {STRINGS ",'fill_value':'7'",
                                        "'dtype':'|u1','fill_value':55,'compressor':{'id':'zlib'}"};
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        char changes[200];
        (void)snprintf(changes, sizeof changes, "'shape':[2000000000],'chunks':[2000000000],%s",
                       cases[i]);
        af_array *array = make_array(2, changes);
        af_reader reader = {0};
        af_values values = {0};
        assert_succeeds(
            af_gather(&reader, array, (int64_t[]){0, 1, 1999999999}, 3, &values, &error));
        assert_int_equal(values.length, 3);
        assert_memory_equal(values.data.data, "777", 3);
        af_cache_entry *entry;
        assert_succeeds(af_cache_get(&array->decoded_chunks, 0, NULL, NULL, &entry, &error));
        assert_int_equal(af_cache_contents(entry).size, 0);
        af_cache_release(entry);
        af_values_free(&values);
        af_reader_free(&reader);
        af_array_free(array);
    }
}

static annfeed_status open_genes(const char *count, const char *chunk)
{
    write_v2_group("var", "{'_index':'names'}");
    write_v2_array("var/names", count, chunk, STRINGS);
    af_tree *tree = open_tree();
    af_gene_list list;
    annfeed_status status = af_gene_list_open(tree, "", "var", -1, &list, &error);
    af_gene_list_free(&list);
    af_tree_release(tree);
    return status;
}

static annfeed_status open_obs(const char *columns)
{
    char *attributes = af_format("{'_index':'names','column-order':[%s'c']}", columns);
    write_v2_group("obs", attributes);
    free(attributes);
    write_v2_array("obs/names", "1000000000", "1000", STRINGS);
    write_v2_array("obs/c/codes", "1000000000", "1000", "'dtype':'|i1'");
    af_tree *tree = open_tree();
    af_dataframe *frame;
    annfeed_status status =
        af_dataframe_open(tree, "", "obs", (annfeed_selection){0}, &frame, &error);
    af_dataframe_release(frame);
    af_tree_release(tree);
    return status;
}

static annfeed_status open_categories(const char *count, const char *chunk)
{
    write_v2_group("obs/c", "{'encoding-type':'categorical'}");
    write_v2_array("obs/c/categories", count, chunk, "'dtype':'<i8'");
    return open_obs("");
}

static void genes_and_categories_are_limited_and_must_be_stored(void **state)
{
    (void)state;
    annfeed_status (*const openers[])(const char *, const char *) = {open_genes, open_categories};
    for (size_t i = 0; i < AF_COUNT(openers); i++) {
        assert_fails_with(openers[i]("268435457", "1000"), ANNFEED_ERROR_FORMAT,
                          "the limit for genes and categories is 268435456");
        assert_fails_with(openers[i]("268435456", "100000000"), ANNFEED_ERROR_CORRUPT,
                          "too many of them are not stored");
    }
    assert_fails_with(open_categories("16385", "1"), ANNFEED_ERROR_CORRUPT, "not stored");
    assert_fails_with(open_categories("1200000", "100000"), ANNFEED_ERROR_CORRUPT,
                      "the fill value");
    assert_succeeds(open_categories("1", "1"));
}

static void a_long_list_that_is_stored_is_taken(void **state)
{
    (void)state;
    af_array *array = make_array(2, "'shape':[200000000],'chunks':[100000000]");
    scratch_write("s/x/0", "", 0);
    af_reader reader = {0};
    assert_fails_with(af_check_list(&reader, array, &error), ANNFEED_ERROR_CORRUPT, "not stored");
    scratch_write("s/x/1", "", 0);
    assert_succeeds(af_check_list(&reader, array, &error));
    af_reader_free(&reader);
    af_array_free(array);
}

static void a_table_has_at_most_100000_columns(void **state)
{
    (void)state;
    assert_succeeds(open_categories("1", "1"));
    char *columns = repeated("'c',", 100000);
    assert_fails_with(open_obs(columns), ANNFEED_ERROR_FORMAT, "it has 100001 columns");
    free(columns);
}

static annfeed_status open_dense(const char *shape, const char *chunks)
{
    write_json("s/.zgroup", V2_GROUP);
    write_v2_array("X", shape, chunks, "'dtype':'<f4'");
    af_tree *tree = open_tree();
    af_matrix matrix;
    annfeed_status status = af_matrix_open(tree, "X", &matrix, &error);
    af_matrix_free(&matrix);
    af_tree_release(tree);
    return status;
}

static void a_dense_row_is_limited_in_bytes_and_chunks(void **state)
{
    (void)state;
    assert_succeeds(open_dense("1000000000,1200000", "1000,1"));
    assert_succeeds(open_dense("2,536870912", "1,32"));
    assert_fails_with(open_dense("2,536870913", "1,64"), ANNFEED_ERROR_FORMAT, "limit is 2 GiB");
    assert_fails_with(open_dense("2,4097,4096", "1,1,1"), ANNFEED_ERROR_FORMAT,
                      "more than 16777216 chunks");
}

static void a_sparse_row_is_limited_in_values(void **state)
{
    (void)state;
    write_v2_group("X", "{'encoding-type':'csr_matrix','shape':[2,5]}");
    write_v2_array("X/data", "1000000000", "1000", "'dtype':'<f4'");
    write_v2_array("X/indices", "1000000000", "1000", "'dtype':'<i4'");
    write_v2_array("X/indptr", "3", "3", "'dtype':'<i4'");
    scratch_write("s/X/indptr/0", (int32_t[]){0, 1 << 28, (1 << 29) + 1}, 12);
    af_tree *tree = open_tree();
    af_matrix matrix;
    af_reader reader = {0};
    af_row_slot slot;
    assert_succeeds(af_matrix_open(tree, "X", &matrix, &error));
    assert_succeeds(af_sparse_measure(&reader, &matrix, &(int64_t){0}, 1, &slot, &error));
    assert_fails_with(af_sparse_measure(&reader, &matrix, &(int64_t){1}, 1, &slot, &error),
                      ANNFEED_ERROR_FORMAT, "s: X: row 1 has 268435457 values");
    af_reader_free(&reader);
    af_matrix_free(&matrix);
    af_tree_release(tree);
}

static annfeed_status open_collection(int datasets)
{
    write_json("s/zarr.json",
               "{'zarr_format':3,'node_type':'group','attributes':{'encoding-type':"
               "'annbatch-preshuffled','encoding-version':'0.1.0'},'consolidated_metadata':{"
               "'kind':'inline','metadata':{'other':{}");
    FILE *root = fopen("s/zarr.json", "a");
    assert_non_null(root);
    for (int i = 0; i < datasets; i++)
        fprintf(root, ",\"dataset_%d\":{}", i);
    fputs("}}}", root);
    assert_int_equal(fclose(root), 0);
    annfeed_file *file;
    annfeed_status status = annfeed_file_open("s", &file, &error);
    assert_true(!file || annfeed_file_dataset_count(file) == (size_t)datasets);
    annfeed_file_free(file);
    return status;
}

static void a_collection_has_at_most_100000_datasets(void **state)
{
    (void)state;
    assert_succeeds(open_collection(5000));
    assert_fails_with(open_collection(100001), ANNFEED_ERROR_FORMAT, "s: it has 100001 datasets");
}

static void a_file_of_genes_is_limited_in_size(void **state)
{
    (void)state;
    annfeed_gene_file *file;
    assert_fails_with(annfeed_gene_file_read("/dev/zero", &file, &error), ANNFEED_ERROR_FORMAT,
                      "larger than 64 MB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(metadata_is_limited_in_size_and_nesting),
        scratch_test(an_array_is_refused_on_its_description),
        cmocka_unit_test(a_few_bytes_cannot_claim_a_gigabyte),
        cmocka_unit_test(the_best_compression_is_believed),
        scratch_test(a_long_chunk_that_is_not_stored_takes_no_room),
        scratch_test(genes_and_categories_are_limited_and_must_be_stored),
        scratch_test(a_long_list_that_is_stored_is_taken),
        scratch_test(a_table_has_at_most_100000_columns),
        scratch_test(a_dense_row_is_limited_in_bytes_and_chunks),
        scratch_test(a_sparse_row_is_limited_in_values),
        scratch_test(a_collection_has_at_most_100000_datasets),
        cmocka_unit_test(a_file_of_genes_is_limited_in_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
