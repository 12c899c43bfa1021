/* Arrays as they are written, read back through the Zarr reader. */
#include "array/gather.h"
#include "array/scatter.h"
#include "array/tree.h"
#include "array/zarr/document.h"
#include "array/zarr/writer.h"
#include "parallel/parallel.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"

enum {
    ROWS = 1003,
    CHUNK_ROWS = 10,
    SHARD_CHUNKS = 7,
    PIECE_ROWS = 30,
    PIECES = (ROWS - 1) / PIECE_ROWS + 1,
};

static annfeed_error error;
static af_parallel *parallel;
static af_thread_tools *tools;
static int32_t numbers[ROWS][2][3];

static af_array_format format_of(annfeed_dtype dtype, int ndim)
{
    return (af_array_format){dtype,
                             ndim,
                             {0, 2, 3},
                             CHUNK_ROWS,
                             SHARD_CHUNKS,
                             {{AF_BLOSC_LZ4, AF_CRC32C}, 2},
                             .bypasses_cache = true};
}

static af_array_writer *open_writer(const char *name, af_array_format format)
{
    af_array_writer *writer;
    assert_succeeds(af_zarr_write_group("store", "", NULL, &error));
    assert_succeeds(af_array_writer_open("store", name, &format, &writer, &error));
    return writer;
}

static void finish(af_array_writer *writer, int64_t rows)
{
    assert_succeeds(af_array_writer_finish(writer, tools->encoder, rows, NULL, &error));
    af_array_writer_free(writer);
}

static af_array *open_array(const char *name)
{
    af_tree *tree;
    af_array *array;
    assert_succeeds(af_tree_open("store", &tree, &error));
    assert_succeeds(af_tree_array(tree, name, "", &array, &error));
    af_tree_release(tree);
    return array;
}

static annfeed_status put_rows(af_array_writer *writer, af_thread_tools *own, int64_t first,
                               int64_t count, annfeed_error *failure)
{
    annfeed_values items = {ANNFEED_INT32, af_min(count, ROWS - first) * 6, .data = numbers[first]};
    return af_array_writer_put(writer, own->encoder, first, &items, failure);
}

static annfeed_status put_some_piece(void *writer, int64_t task, af_thread_tools *own,
                                     annfeed_error *failure)
{
    return put_rows(writer, own, task * 13 % PIECES * PIECE_ROWS, PIECE_ROWS, failure);
}

static af_buffer read_file(const char *folder, const char *key)
{
    af_store *store;
    af_object object;
    af_buffer bytes = {0};
    assert_succeeds(af_store_open_local(folder, &store, &error));
    assert_succeeds(af_store_find(store, key, &object, &error));
    assert_true(object.exists);
    assert_succeeds(af_document_read(&object, &bytes, &error));
    af_store_release(store);
    return bytes;
}

static void assert_same_shards(const char *folder, const char *other)
{
    for (int shard = 0; shard * CHUNK_ROWS * SHARD_CHUNKS < ROWS; shard++) {
        char *key = af_format("c/%d/0/0", shard);
        af_buffer first = read_file(folder, key);
        af_buffer second = read_file(other, key);
        assert_int_equal(af_compare_bytes(af_buffer_bytes(&first), af_buffer_bytes(&second)), 0);
        af_buffer_free(&first);
        af_buffer_free(&second);
        free(key);
    }
}

static void assert_holds_numbers(const char *name, int64_t rows)
{
    af_array *array = open_array(name);
    assert_int_equal(array->shape[0], rows);
    for (int64_t row = 0; row < rows; row++) {
        int32_t items[6];
        assert_succeeds(af_scatter_rows(&tools->reader, array, &row, (void *[]){items}, 1,
                                        (af_output){.dtype = ANNFEED_INT32}, &error));
        assert_memory_equal(items, numbers[row], sizeof items);
    }
    af_array_free(array);
}

static void the_bytes_do_not_depend_on_the_pieces_or_their_order(void **state)
{
    (void)state;
    af_array_writer *writer = open_writer("a/whole", format_of(ANNFEED_INT32, 3));
    assert_succeeds(put_rows(writer, tools, 0, ROWS, &error));
    finish(writer, ROWS);
    assert_holds_numbers("a/whole", ROWS);

    writer = open_writer("threads", format_of(ANNFEED_INT32, 3));
    assert_succeeds(af_parallel_run(parallel, PIECES, put_some_piece, writer, &error));
    finish(writer, ROWS);
    assert_same_shards("store/a/whole", "store/threads");

    writer = open_writer("ragged", format_of(ANNFEED_INT32, 3));
    for (int64_t first = 0, count = 0; first < ROWS; first += count) {
        count = (count * 7 + 3) % 37;
        assert_succeeds(put_rows(writer, tools, first, count, &error));
    }
    finish(writer, ROWS);
    assert_same_shards("store/a/whole", "store/ragged");
}

static void a_later_chunk_may_begin_before_an_earlier_one_ends(void **state)
{
    (void)state;
    af_array_writer *writer = open_writer("x", format_of(ANNFEED_INT32, 3));
    assert_succeeds(put_rows(writer, tools, 0, 5, &error));
    assert_succeeds(put_rows(writer, tools, 20, 14, &error));
    assert_succeeds(put_rows(writer, tools, 5, 15, &error));
    finish(writer, 34);
    assert_holds_numbers("x", 34);
}

static void an_array_may_end_anywhere_in_a_chunk_or_shard(void **state)
{
    (void)state;
    static const int64_t lengths[] = {0, 1, 9, 10, 11, 69, 70, 71, 140};
    for (size_t i = 0; i < AF_COUNT(lengths); i++) {
        af_array_writer *writer = open_writer("x", format_of(ANNFEED_INT32, 3));
        assert_succeeds(put_rows(writer, tools, 0, lengths[i], &error));
        finish(writer, lengths[i]);
        assert_holds_numbers("x", lengths[i]);
        scratch_remove("store");
    }
}

static void rows_without_items_need_not_be_put(void **state)
{
    (void)state;
    af_array_format format = format_of(ANNFEED_COMPLEX64, 2);
    format.shape[1] = 0;
    finish(open_writer("x", format), 25);
    af_array *array = open_array("x");
    assert_int_equal(array->shape[0], 25);
    assert_int_equal(array->shape[1], 0);
    af_array_free(array);
}

static void rows_that_are_missing_or_doubled_are_refused(void **state)
{
    (void)state;
    static const int64_t second_pieces[][3] = {{10, 10, 21}, {0, 10, 20}, {20, 10, 20}};
    for (size_t i = 0; i < AF_COUNT(second_pieces); i++) {
        const int64_t *piece = second_pieces[i];
        af_array_writer *writer = open_writer("x", format_of(ANNFEED_INT32, 3));
        assert_succeeds(put_rows(writer, tools, 0, 10, &error));
        assert_succeeds(put_rows(writer, tools, piece[0], piece[1], &error));
        assert_fails_with(af_array_writer_finish(writer, tools->encoder, piece[2], NULL, &error),
                          ANNFEED_ERROR_ARGUMENT, "rows once");
        assert_fails_with(put_rows(writer, tools, 45, 1, &error), ANNFEED_ERROR_ARGUMENT,
                          "out of order");
        af_array_writer_free(writer);
    }
}

static void bytes_that_are_not_utf8_are_escaped(void **state)
{
    (void)state;
    static const char *const texts[][2] = {
        {"", ""},
        {"\xc3\xa9\xe2\x82\xac\xf4\x8f\xbf\xbf", "\xc3\xa9\xe2\x82\xac\xf4\x8f\xbf\xbf"},
        {"caf\xe9 noir", "caf\\xe9 noir"},
        {"\xc0\x80\xe0\x9f\xbf", "\\xc0\\x80\\xe0\\x9f\\xbf"},
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},
        {"\xe2\x82", "\\xe2\\x82"},
    };
    af_array_format format = format_of(ANNFEED_STRING, 1);
    format.chunk_rows = 3;
    af_array_writer *writer = open_writer("names", format);
    af_values strings = AF_STRINGS;
    for (int64_t i = 0; i < (int64_t)AF_COUNT(texts); i++) {
        assert_succeeds(af_values_append(&strings, af_text_bytes(texts[i][0]), &error));
        annfeed_values all = af_values_view(&strings);
        annfeed_values last = af_slice(&all, i, 1);
        assert_succeeds(af_array_writer_put(writer, tools->encoder, i, &last, &error));
    }
    finish(writer, AF_COUNT(texts));
    af_array *array = open_array("names");
    assert_succeeds(af_read_all(&tools->reader, array, &strings, &error));
    annfeed_values read = af_values_view(&strings);
    assert_int_equal(read.length, AF_COUNT(texts));
    for (int64_t i = 0; i < read.length; i++)
        assert_int_equal(af_compare_bytes(af_item(&read, i), af_text_bytes(texts[i][1])), 0);
    af_values_free(&strings);
    af_array_free(array);
}

static void codecs_and_attributes_reach_the_metadata(void **state)
{
    (void)state;
    af_array_format format = format_of(ANNFEED_INT32, 3);
    assert_succeeds(af_zarr_parse_encoding(
        "[{\"name\":\"blosc\",\"configuration\":{\"cname\":\"lz4hc\",\"shuffle\":\"bitshuffle\"}},"
        "{\"name\":\"zstd\",\"configuration\":{\"level\":-2,\"checksum\":true}},\"gzip\"]",
        &format.encoding, &error));
    af_array_writer *writer = open_writer("x", format);
    json_object *attributes = json_tokener_parse("{\"a\":1}");
    assert_succeeds(put_rows(writer, tools, 0, 25, &error));
    assert_succeeds(af_array_writer_finish(writer, tools->encoder, 25, attributes, &error));
    assert_int_equal(json_object_object_length(attributes), 1);
    assert_holds_numbers("x", 25);
    af_buffer text = read_file("store/x", "zarr.json");
    assert_succeeds(af_buffer_append(&text, "", 1, &error));
    static const char *const expected[] = {
        "\"typesize\":4,\"cname\":\"lz4hc\",\"clevel\":5,\"shuffle\":\"bitshuffle\"",
        "{\"level\":-2,\"checksum\":true}",
        "{\"level\":5}},{\"name\":\"crc32c\"}]",
        "{\"a\":1,\"annfeed\":{\"all_chunks_stored\":true}}",
    };
    for (size_t i = 0; i < AF_COUNT(expected); i++)
        assert_non_null(strstr((const char *)text.data, expected[i]));
    af_buffer_free(&text);
    json_object_put(attributes);
    af_array_writer_free(writer);
}

static void what_cannot_be_written_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const refused[][2] = {
        {"zstd", "not a JSON list"},
        {"[{\"name\":\"numcodecs.lzma\"}]", "numcodecs.lzma"},
        {"[{\"name\":\"blosc\",\"configuration\":{\"cname\":\"snappy\"}}]", "snappy"},
        {"[{\"name\":\"gzip\",\"configuration\":{\"level\":10}}]", "level 10"},
        {"[\"gzip\",\"gzip\",\"gzip\",\"gzip\",\"gzip\",\"gzip\",\"gzip\",\"gzip\"]", "than 8"},
    };
    af_encoding encoding;
    for (size_t i = 0; i < AF_COUNT(refused); i++)
        assert_fails_with(af_zarr_parse_encoding(refused[i][0], &encoding, &error),
                          ANNFEED_ERROR_ARGUMENT, refused[i][1]);
    assert_succeeds(af_zarr_parse_encoding("[\"crc32c\"]", &encoding, &error));
    assert_int_equal(encoding.count, 1);

    char longest[257] = {0};
    memset(longest, 'n', 256);
    const char *const names[] = {"", "a/b", "a\\b", "..", "zarr.json", ".", "\xff", longest};
    for (size_t i = 0; i < AF_COUNT(names); i++)
        assert_fails_with(af_zarr_check_name(names[i], &error), ANNFEED_ERROR_FORMAT, "a name");
    assert_succeeds(af_zarr_check_name(longest + 1, &error));
    assert_succeeds(af_zarr_check_name("._\xc3\xa9 %", &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_bytes_do_not_depend_on_the_pieces_or_their_order),
        scratch_test(a_later_chunk_may_begin_before_an_earlier_one_ends),
        scratch_test(an_array_may_end_anywhere_in_a_chunk_or_shard),
        scratch_test(rows_without_items_need_not_be_put),
        scratch_test(rows_that_are_missing_or_doubled_are_refused),
        scratch_test(bytes_that_are_not_utf8_are_escaped),
        scratch_test(codecs_and_attributes_reach_the_metadata),
        cmocka_unit_test(what_cannot_be_written_is_refused_by_name),
    };
    for (int i = 0; i < ROWS * 6; i++)
        numbers[i / 6][i / 3 % 2][i % 3] = i < 600 ? 0 : i * i;
    if (af_parallel_create(4, NULL, &parallel, &error) != ANNFEED_OK)
        return 1;
    tools = af_parallel_leader(parallel);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    af_parallel_free(parallel);
    return failures;
}
