#include <stdio.h>
#include <unistd.h>

#include "array/zarr/shard_index.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"
#include "support/zarr_store.h"

#define NONE UINT64_MAX
#define ALL_STORED "'attributes':{'annfeed':{'all_chunks_stored':true}}"
#define MATRIX "'shape':[5,9]," V3_CHUNKS("[2,3]")
#define SCALAR "'shape':[]," V3_CHUNKS("[]")
#define KEYS(name, separator)                                                                      \
    ",'chunk_key_encoding':{'name':'" name "','configuration':{'separator':'" separator "'}}"

/* A grid of 3 x 3 chunks, in shards of 2 x 2. */
#define SHARDED(index)                                                                             \
    "'shape':[5,9]," V3_CHUNKS("[4,6]") "," V3_SHARDS("[2,3]", "['bytes']", index)

enum {
    ENTRY_WORDS = 8,
    DATA_SIZE = 100,
};

typedef struct {
    bool at_start, big_endian, checked;
} index_form;

static const index_form USUAL = {.checked = true};
static annfeed_error error;
static af_chunk_place place;
static af_read_tally tally;

static annfeed_status locate(const af_array *array, int64_t chunk)
{
    return array->backend->locate(array, chunk, &tally, &place, &error);
}

static void write_shard(const char *path, index_form form, const uint64_t entries[ENTRY_WORDS])
{
    uint64_t words[ENTRY_WORDS];
    for (size_t i = 0; i < ENTRY_WORDS; i++)
        words[i] = form.big_endian ? __builtin_bswap64(entries[i]) : entries[i];
    uint32_t checksum = af_crc32c(0, (af_bytes){(const uint8_t *)words, sizeof words});
    uint8_t shard[DATA_SIZE + sizeof words + sizeof checksum] = {0};
    uint8_t *index = shard + (form.at_start ? 0 : DATA_SIZE);
    memcpy(index, words, sizeof words);
    memcpy(index + sizeof words, &checksum, sizeof checksum);
    scratch_write(path, shard, sizeof shard - (form.checked ? 0 : sizeof checksum));
}

static void chunk_keys_follow_their_encoding(void **state)
{
    (void)state;
    const struct {
        int version, chunk;
        const char *changes, *path;
    } cases[] = {
        {3, 7, MATRIX, "s/x/c/2/1"},
        {3, 7, MATRIX KEYS("default", "."), "s/x/c.2.1"},
        {3, 7, MATRIX ",'chunk_key_encoding':'v2'", "s/x/2.1"},
        {3, 7, MATRIX KEYS("v2", "/"), "s/x/2/1"},
        {3, 0, SCALAR, "s/x/c"},
        {3, 0, SCALAR KEYS("v2", "/"), "s/x/0"},
        {2, 7, "'shape':[5,9],'chunks':[2,3],'order':'F'", "s/x/2.1"},
        {2, 7, "'shape':[5,9],'chunks':[2,3],'dimension_separator':'/'", "s/x/2/1"},
        {2, 0, "'shape':[],'chunks':[]", "s/x/0"},
    };
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        af_array *array = make_array(cases[i].version, cases[i].changes);
        assert_succeeds(locate(array, cases[i].chunk));
        assert_int_equal(place.kind, AF_CHUNK_ABSENT);
        scratch_write(cases[i].path, "abc", 3);
        assert_succeeds(locate(array, cases[i].chunk));
        assert_int_equal(place.kind, AF_CHUNK_STORED);
        assert_int_equal(place.size, 3);
        af_array_free(array);
    }
}

static void assert_stored(const af_array *array, int64_t chunk, const char *key, uint64_t offset,
                          uint64_t size)
{
    assert_succeeds(locate(array, chunk));
    assert_int_equal(place.kind, AF_CHUNK_STORED);
    assert_string_equal(place.object.key, key);
    assert_int_equal(place.offset, offset);
    assert_int_equal(place.size, size);
}

static void every_form_of_shard_index_is_read_once(void **state)
{
    (void)state;
    for (int bits = 0; bits < 8; bits++) {
        index_form form = {bits & 1, bits & 2, bits & 4};
        char changes[500];
        (void)snprintf(changes, sizeof changes,
                       SHARDED("'index_location':'%s','index_codecs':[{'name':'bytes',"
                               "'configuration':{'endian':'%s'}}%s]"),
                       form.at_start ? "start" : "end", form.big_endian ? "big" : "little",
                       form.checked ? ",'crc32c'" : "");
        af_array *array = make_array(3, changes);
        write_shard("s/x/c/0/0", form, (uint64_t[]){90, 10, NONE, NONE, 70, 1, 80, 2});
        write_shard("s/x/c/0/1", form, (uint64_t[]){71, 3, NONE, NONE, 75, 4, NONE, NONE});
        write_shard("s/x/c/1/0", form, (uint64_t[]){72, 5, 78, 6, NONE, NONE, NONE, NONE});
        tally = (af_read_tally){0};
        assert_stored(array, 0, "x/c/0/0", 90, 10);
        assert_stored(array, 2, "x/c/0/1", 71, 3);
        assert_stored(array, 3, "x/c/0/0", 70, 1);
        assert_stored(array, 4, "x/c/0/0", 80, 2);
        assert_stored(array, 5, "x/c/0/1", 75, 4);
        assert_stored(array, 7, "x/c/1/0", 78, 6);
        for (int64_t absent = 1; absent <= 8; absent += 7) {
            assert_succeeds(locate(array, absent));
            assert_int_equal(place.kind, AF_CHUNK_ABSENT);
        }
        assert_int_equal(tally.bytes, 3 * (form.checked ? 68 : 64));
        af_array_free(array);
    }
}

static void chunks_are_found_however_they_lie_in_a_shard(void **state)
{
    (void)state;
    const uint64_t far = UINT32_MAX;
    const struct {
        uint64_t data_size, entries[ENTRY_WORDS];
        size_t most_bytes; /* for a chunk */
    } cases[] = {
        {100, {5, 10, 15, 0, 15, 80, 95, 5}, 4},
        {100, {0, 10, 10, 20, NONE, NONE, NONE, NONE}, 2},
        {100, {NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE}, 0},
        {100, {NONE, NONE, 0, 10, 10, 10, 20, 10}, 8},
        {100, {0, 10, 0, 10, 50, 1, 10, 40}, 8},
        {far - 65, {0, far - 66, far - 66, 1, NONE, NONE, 0, 1}, 8},
        {3 * far, {0, far, far, 1, NONE, NONE, far + 1, far + 5}, 16},
    };
    af_shard_index_form form = {.entry_count = ENTRY_WORDS / 2};
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        const uint64_t *entries = cases[i].entries;
        af_object object = {.exists = true, .size = cases[i].data_size + sizeof cases[i].entries};
        af_buffer stored = {0};
        af_buffer shard = {0};
        assert_succeeds(af_buffer_append(&stored, entries, sizeof cases[i].entries, &error));
        assert_succeeds(af_shard_make(&form, &object, &stored, NULL, &shard, &error));
        assert_true(shard.size <= sizeof object + 20 + 4 * cases[i].most_bytes);
        for (int64_t entry = 0; entry < form.entry_count; entry++) {
            place = (af_chunk_place){.offset = NONE, .size = NONE};
            af_shard_locate(af_buffer_bytes(&shard), entry, &place);
            assert_int_equal(place.kind == AF_CHUNK_STORED, entries[2 * entry] != NONE);
            assert_int_equal(place.offset, entries[2 * entry]);
            assert_int_equal(place.size, entries[2 * entry + 1]);
        }
        af_buffer_free(&stored);
        af_buffer_free(&shard);
    }
}

static annfeed_status load_a_whole_cache(void *context, af_buffer *contents, annfeed_error *failure)
{
    (void)context;
    return af_buffer_resize(contents, annfeed_cache_limit(), failure);
}

static int64_t reads_of_a_long_index_in_a_busy_cache(void)
{
    static const uint64_t index[2 * 1024];
    af_array *array = make_array(3, "'shape':[1024]," V3_CHUNKS("[1024]") "," V3_SHARDS(
                                        "[1]", "['bytes']", "'index_codecs':['bytes']"));
    scratch_write("s/x/c/0", index, sizeof index);
    af_cache_owner other = {0};
    tally = (af_read_tally){0};
    for (uint64_t round = 0; round < 3; round++) {
        af_cache_entry *held;
        assert_stored(array, 1023, "x/c/0", 0, 0);
        assert_succeeds(af_cache_get(&other, round, load_a_whole_cache, NULL, &held, &error));
        af_cache_release(held);
    }
    af_cache_forget(&other);
    af_array_free(array);
    return tally.bytes / (int64_t)sizeof index;
}

static void a_long_index_is_read_once_unless_memory_is_budgeted(void **state)
{
    (void)state;
    assert_int_equal(reads_of_a_long_index_in_a_busy_cache(), 1);
    af_cache own = {.budget = AF_MIB};
    af_cache *shared = af_cache_use(&own);
    int64_t reads = reads_of_a_long_index_in_a_busy_cache();
    af_cache_use(shared);
    assert_int_equal(reads, 3);
}

static void index_entries_must_lie_within_the_data(void **state)
{
    (void)state;
    const uint64_t cases[][2] = {{91, 10}, {101, 0}, {NONE, 1}, {1, NONE}, {NONE - 1, 2}};
    af_array *array = make_array(3, SHARDED(CHECKED_INDEX));
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        write_shard("s/x/c/0/0", USUAL, (uint64_t[ENTRY_WORDS]){0, 1, cases[i][0], cases[i][1]});
        assert_fails_with(locate(array, 1), ANNFEED_ERROR_CORRUPT, "entry 1 lies outside");
    }
    af_array_free(array);
}

static void a_cut_shard_is_damage(void **state)
{
    (void)state;
    af_array *array = make_array(3, SHARDED(CHECKED_INDEX));
    write_shard("s/x/c/0/0", USUAL, (uint64_t[ENTRY_WORDS]){0, 1});
    for (off_t size = DATA_SIZE + 67; size >= 0; size--) {
        assert_int_equal(truncate("s/x/c/0/0", size), 0);
        assert_fails_with(locate(array, 0), ANNFEED_ERROR_CORRUPT, "shard x/c/0/0 is cut short");
    }
    af_array_free(array);
}

static void a_chunk_is_lost_if_the_array_promises_them_all(void **state)
{
    (void)state;
    af_array *array = make_array(3, ALL_STORED);
    assert_fails_with(locate(array, 2), ANNFEED_ERROR_CORRUPT, "x/c/2 is missing");
    af_array_free(array);
    array = make_array(3, SHARDED(CHECKED_INDEX) "," ALL_STORED);
    write_shard("s/x/c/0/0", USUAL, (uint64_t[ENTRY_WORDS]){0, 1, NONE, NONE});
    assert_stored(array, 0, "x/c/0/0", 0, 1);
    assert_fails_with(locate(array, 1), ANNFEED_ERROR_CORRUPT, "shard x/c/0/0 is missing");
    assert_fails_with(locate(array, 8), ANNFEED_ERROR_CORRUPT, "x/c/1/1 is missing");
    af_array_free(array);
}

static void a_deleted_or_replaced_array_gives_neither_zeros_nor_other_bytes(void **state)
{
    (void)state;
    const char *layouts[] = {MATRIX, SHARDED(CHECKED_INDEX), MATRIX "," ALL_STORED};
    for (size_t i = 0; i < AF_COUNT(layouts); i++) {
        af_array *array = make_array(3, layouts[i]);
        scratch_remove("s");
        assert_fails_with(locate(array, 0), ANNFEED_ERROR_CHANGED, "x/zarr.json was changed");
        write_array(3, "'fill_value':1");
        write_shard("s/x/c/0/0", USUAL, (uint64_t[ENTRY_WORDS]){0, 1});
        assert_fails_with(locate(array, 0), ANNFEED_ERROR_CHANGED, "x/zarr.json was changed");
        af_array_free(array);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(chunk_keys_follow_their_encoding),
        scratch_test(every_form_of_shard_index_is_read_once),
        scratch_test(chunks_are_found_however_they_lie_in_a_shard),
        scratch_test(a_long_index_is_read_once_unless_memory_is_budgeted),
        scratch_test(index_entries_must_lie_within_the_data),
        scratch_test(a_cut_shard_is_damage),
        scratch_test(a_chunk_is_lost_if_the_array_promises_them_all),
        scratch_test(a_deleted_or_replaced_array_gives_neither_zeros_nor_other_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
