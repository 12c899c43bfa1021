#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/platform.h"
#include "base/random.h"
#include "store/zip.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"
#include "support/zip_files.h"

static annfeed_error error;

static void finish(zip_file *zip)
{
    zip_finish(zip);
    scratch_write("a.zip", zip->bytes.data, zip->bytes.size);
}

static annfeed_status open_zip(af_store **store)
{
    af_store *local;
    af_object file;
    assert_int_equal(af_store_open_local("a.zip", &local, NULL), ANNFEED_OK);
    assert_int_equal(af_store_find(local, "", &file, NULL), ANNFEED_OK);
    annfeed_status status = af_store_open_zip(&file, zip_is_marker, store, &error);
    af_store_release(local);
    return status;
}

/* Whether the member is there and has been read; if so, it must hold that text. */
static bool gives(af_store *store, const char *key, const char *text)
{
    af_object object;
    af_buffer bytes = {0};
    bool is_read =
        af_store_find_tail(store, key, AF_MIB, &object, &bytes, NULL, &error) == ANNFEED_OK &&
        object.exists;
    if (is_read)
        assert_int_equal(af_compare_bytes(af_buffer_bytes(&bytes), af_text_bytes(text)), 0);
    af_buffer_free(&bytes);
    return is_read;
}

static void assert_lists(af_store *store, const char *prefix, const char *expected)
{
    af_names children = {0};
    char text[64];
    assert_int_equal(af_store_list(store, prefix, &children, NULL), ANNFEED_OK);
    assert_string_equal(af_names_join(&children, text, sizeof text), expected);
    af_names_free(&children);
}

static void members_are_found_and_listed_below_the_root(void **state)
{
    (void)state;
    zip_file zip = {0};
    const char *names[] = {"top/b/x", "top/b/", "top/b.c", "top/b/y/z", "top/b/x", "readme"};
    for (size_t i = 0; i < AF_COUNT(names); i++)
        zip_add(&zip, names[i], AF_ZIP_STORED, af_text_bytes(&"abcdef"[i]));
    finish(&zip);
    af_buffer_free(&zip.bytes);
    af_store *store;
    assert_int_equal(open_zip(&store), ANNFEED_OK);
    assert_true(gives(store, "b/x", "ef"));
    assert_false(gives(store, "b", "") || gives(store, "readme", "") || gives(store, "zz", ""));
    assert_lists(store, "", "b, b.c, mark");
    assert_lists(store, "b", "x, y");
    assert_lists(store, "b.c", "none");
    af_store_release(store);
}

static void a_changed_byte_gives_an_error_or_the_right_contents(void **state)
{
    (void)state;
    static const char text[] = "again and again and again and again";
    zip_file zip = {.is_zip64 = true};
    zip_add(&zip, "top/s", AF_ZIP_STORED, af_text_bytes("plain"));
    zip_add(&zip, "top/d", AF_ZIP_DEFLATED, af_text_bytes(text));
    finish(&zip);
    size_t whole = 0;
    for (size_t at = 0; at < zip.bytes.size; at++) {
        uint8_t change = at % 2 ? 0x01 : 0xff;
        zip.bytes.data[at] ^= change;
        scratch_write("a.zip", zip.bytes.data, zip.bytes.size);
        zip.bytes.data[at] ^= change;
        af_store *store;
        if (open_zip(&store) != ANNFEED_OK)
            continue;
        bool gives_stored = gives(store, "s", "plain");
        whole += gives(store, "d", text) && gives_stored;
        af_store_release(store);
    }
    assert_in_range(whole, 1, zip.bytes.size - 100);
    af_buffer_free(&zip.bytes);
}

static void an_impossible_size_is_refused_before_anything_is_inflated(void **state)
{
    (void)state;
    zip_file zip = {0};
    static const uint8_t stream[100];
    zip_add_stream(&zip,
                   (af_zip_member){af_text_bytes("top/false"), .stored_size = sizeof stream,
                                   .size = AF_MIB, .method = AF_ZIP_DEFLATED},
                   stream);
    finish(&zip);
    af_buffer_free(&zip.bytes);
    af_store *store;
    af_object object;
    assert_int_equal(open_zip(&store), ANNFEED_OK);
    assert_int_equal(af_store_find(store, "false", &object, &error), ANNFEED_ERROR_CORRUPT);
    af_store_release(store);
}

/* The reads at the end would fail if they began at the stream's start, which is gone by then. */
static void a_deflated_member_is_entered_near_the_range(void **state)
{
    (void)state;
    const size_t size = 2 * AF_MIB;
    zip_file zip = {0};
    uint8_t *contents = malloc(size);
    for (size_t i = 0; i < size; i++)
        contents[i] =
            i % 3000 > 2000 && i > 20000 ? contents[i - 20000] : (uint8_t)(af_random(1, i) % 23);
    zip_add(&zip, "top/a", AF_ZIP_DEFLATED, (af_bytes){contents, size});
    finish(&zip);
    af_store *store;
    af_object object;
    uint8_t part[1000];
    assert_int_equal(open_zip(&store), ANNFEED_OK);
    assert_int_equal(af_store_find(store, "a", &object, NULL), ANNFEED_OK);
    atomic_bool is_abandoned = true;
    af_store_give_up_when(&is_abandoned);
    assert_int_equal(af_object_read(&object, 5, 1, part, NULL, NULL), ANNFEED_ERROR_CANCELLED);
    af_store_give_up_when(NULL);
    assert_int_equal(af_object_read(&object, 5, sizeof part, part, NULL, NULL), ANNFEED_OK);
    assert_memory_equal(part, contents + 5, sizeof part);

    struct stat facts;
    assert_int_equal(stat("a.zip", &facts), 0);
    int file = open("a.zip", O_WRONLY);
    assert_int_equal(write(file, contents, 10 * AF_KIB), 10 * AF_KIB);
    assert_int_equal(futimens(file, (struct timespec[]){facts.st_atim, facts.st_mtim}), 0);
    close(file);
    for (size_t offset = size - sizeof part; offset > size / 4; offset -= 99991) {
        assert_int_equal(af_object_read(&object, offset, sizeof part, part, NULL, NULL),
                         ANNFEED_OK);
        assert_memory_equal(part, contents + offset, sizeof part);
    }
    af_store_release(store);
    af_buffer_free(&zip.bytes);
    free(contents);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(members_are_found_and_listed_below_the_root),
        scratch_test(a_changed_byte_gives_an_error_or_the_right_contents),
        scratch_test(an_impossible_size_is_refused_before_anything_is_inflated),
        scratch_test(a_deflated_member_is_entered_near_the_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
