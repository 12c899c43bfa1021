#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/platform.h"
#include "base/random.h"
#include "store/disk.h"
#include "store/store.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"

enum {
    FILE_COUNT = 300,
    LOW_LIMIT = 64,
    THREAD_COUNT = 4,
};

static annfeed_error error;
static af_store *store;
static struct rlimit usual_limit;

static int open_store(void **state)
{
    assert_int_equal(scratch_enter(state), 0);
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual_limit), 0);
    assert_succeeds(af_store_open_local(".", &store, &error));
    return 0;
}

static int close_store(void **state)
{
    af_store_release(store);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual_limit), 0);
    return scratch_leave(state);
}

static af_object find(const char *key)
{
    af_object object;
    assert_succeeds(af_store_find(store, key, &object, &error));
    return object;
}

/* Dated long ago, so that a rewrite within the clock's resolution cannot keep the time stamp. */
static af_object make(const char *key, const char *text)
{
    scratch_write(key, text, strlen(text));
    assert_int_equal(utimensat(AT_FDCWD, key, (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
    return find(key);
}

static void reads_exact_ranges_and_tallies_them(void **state)
{
    (void)state;
    af_object object = make("a/b c", "0123456789");
    assert_true(object.exists);
    assert_int_equal(object.size, 10);
    char text[5] = "";
    af_read_tally tally = {0};
    af_object_readahead(&object, 6, 4, NULL);
    assert_succeeds(af_object_read(&object, 6, 4, text, &tally, &error));
    assert_succeeds(af_object_read(&object, 10, 0, text, &tally, &error));
    assert_string_equal(text, "6789");
    assert_int_equal(tally.bytes, 4);
}

static void reads_what_is_only_partly_in_the_page_cache(void **state)
{
    (void)state;
    static uint64_t words[1 << 19];
    for (size_t i = 0; i < AF_COUNT(words); i++)
        words[i] = af_random(1, i);
    scratch_write("big", words, sizeof words);
    int file = open("big", O_RDONLY);
    assert_int_equal(fsync(file), 0);
    af_file_uncache(file, sizeof words / 2, sizeof words / 2);
    close(file);
    af_object object = find("big");
    af_buffer bytes = {0};
    assert_succeeds(af_object_read_into(&object, 8, sizeof words - 8, &bytes, NULL, &error));
    assert_memory_equal(bytes.data, words + 1, sizeof words - 8);
    af_buffer_free(&bytes);
}

static void a_range_past_the_end_is_damage_and_allocates_nothing(void **state)
{
    (void)state;
    af_object object = make("short", "0123");
    const uint64_t ranges[][2] = {{0, 5}, {5, 0}, {2, UINT64_MAX}, {UINT64_MAX, 2}};
    for (size_t i = 0; i < AF_COUNT(ranges); i++) {
        af_buffer bytes = {0};
        assert_fails_with(
            af_object_read_into(&object, ranges[i][0], ranges[i][1], &bytes, NULL, &error),
            ANNFEED_ERROR_CORRUPT, "short is cut short");
        assert_null(bytes.data);
    }
}

static void a_file_is_a_store_that_outlasts_a_change_of_folder(void **state)
{
    (void)state;
    make("folder/file", "abc");
    af_store_release(store);
    assert_succeeds(af_store_open_local("folder/file", &store, &error));
    assert_int_equal(chdir("folder"), 0);
    assert_int_equal(find("").size, 3);
}

static void only_regular_files_are_objects(void **state)
{
    (void)state;
    make("folder/file", "x");
    assert_int_equal(mkfifo("fifo", 0600), 0);
    const char *keys[] = {"", "folder", "fifo", "nothing", "folder/file/below"};
    for (size_t i = 0; i < AF_COUNT(keys); i++)
        assert_false(find(keys[i]).exists);
    assert_int_equal(symlink("folder/file", "link"), 0);
    assert_true(find("link").exists);
    scratch_remove("folder");
    af_object object;
    assert_fails_with(af_store_find(store, "link", &object, &error), ANNFEED_ERROR_CORRUPT,
                      "link is a link to a missing file");
}

static void keys_cannot_leave_the_store(void **state)
{
    (void)state;
    af_object object;
    af_names names = {0};
    const char *keys[] = {"..", "../a", "a/..", "a/../b"};
    for (size_t i = 0; i < AF_COUNT(keys); i++) {
        assert_fails_with(af_store_find(store, keys[i], &object, &error), ANNFEED_ERROR_FORMAT,
                          keys[i]);
        assert_fails_with(af_store_list(store, keys[i], &names, &error), ANNFEED_ERROR_FORMAT,
                          keys[i]);
    }
    assert_true(make("a..b/.../..c", "x").exists);
    char long_key[AF_MAX_KEY + 1] = "";
    memset(long_key, 'k', AF_MAX_KEY);
    assert_fails_with(af_store_find(store, long_key, &object, &error), ANNFEED_ERROR_FORMAT,
                      "is longer than");
}

static void lists_one_level_in_order(void **state)
{
    (void)state;
    make("top/b/deep", "x");
    make("top/a", "x");
    make("top/.c", "x");
    af_names names = {0};
    assert_succeeds(af_store_list(store, "top", &names, &error));
    assert_succeeds(af_store_list(store, "top/a", &names, &error));
    assert_succeeds(af_store_list(store, "nothing", &names, &error));
    char text[64];
    assert_string_equal(af_names_join(&names, text, sizeof text), ".c, a, b");
    af_names_free(&names);
}

static void the_notes_of_macos_are_not_listed_but_go_with_their_folder(void **state)
{
    (void)state;
    make("top/.DS_Store", "x");
    make("top/._a", "x");
    make("top/._column/zarr.json", "x");
    make("top/a", "x");
    af_names names = {0};
    assert_succeeds(af_store_list(store, "top", &names, &error));
    char text[64];
    assert_string_equal(af_names_join(&names, text, sizeof text), "._column, a");
    af_names_free(&names);
    assert_succeeds(af_disk_remove("", "top", &error));
    assert_int_not_equal(access("top", F_OK), 0);
}

static void paths_split_as_by_dirname_and_basename(void **state)
{
    (void)state;
    const char *cases[][3] = {
        {"a", ".", "a"}, {"a//", ".", "a"}, {"/a", "/", "a"}, {"/a/b/", "/a", "b"}};
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        char path[8];
        (void)snprintf(path, sizeof path, "%s", cases[i][0]);
        af_disk_place place = af_disk_split(path);
        assert_string_equal(place.folder, cases[i][1]);
        assert_string_equal(place.name, cases[i][2]);
    }
}

static void cut(void)
{
    assert_int_equal(truncate("file", 2), 0);
}

static void rewrite(void)
{
    scratch_write("file", "ABCDEF", 6);
}

static void replace(void)
{
    af_object file = find("file");
    while (make("other", "ABCDEF").status_time == file.status_time)
        continue; /* until the file system's clock has ticked */
    assert_int_equal(rename("other", "file"), 0);
}

static void erase(void)
{
    scratch_remove("file");
}

static void replace_with_fifo(void)
{
    erase();
    assert_int_equal(mkfifo("file", 0600), 0);
}

static void any_change_to_a_file_is_reported(void **state)
{
    (void)state;
    void (*const changes[])(void) = {cut, rewrite, replace, erase, replace_with_fifo};
    for (size_t i = 0; i < 2 * AF_COUNT(changes); i++) {
        (void)unlink("file");
        af_object object = make("file", "abcdef");
        char bytes[4];
        bool already_open = i % 2;
        if (already_open)
            assert_succeeds(af_object_read(&object, 0, sizeof bytes, bytes, NULL, &error));
        assert_succeeds(af_object_check(&object, &error));
        changes[i / 2]();
        af_object_readahead(&object, 0, sizeof bytes, NULL);
        assert_fails_with(af_object_read(&object, 0, sizeof bytes, bytes, NULL, &error),
                          ANNFEED_ERROR_CHANGED, "file was changed");
        assert_fails_with(af_object_check(&object, &error), ANNFEED_ERROR_CHANGED, "file");
    }
}

static void new_permissions_and_links_are_no_change(void **state)
{
    (void)state;
    af_object object = make("file", "abcdef");
    while (find("file").status_time == object.status_time)
        assert_int_equal(chmod("file", 0400), 0);
    assert_int_equal(link("file", "backup"), 0);
    char bytes[4];
    assert_succeeds(af_object_read(&object, 0, sizeof bytes, bytes, NULL, &error));
    assert_succeeds(af_object_check(&object, &error));
}

static void files_of_one_size_and_date_share_no_descriptor(void **state)
{
    (void)state;
    af_object objects[] = {make("file", "abcdef"), make("twin", "uvwxyz"), {0}};
    objects[1].file_number = objects[0].file_number; /* as if a mount had used it again */
    char letters[4] = "";
    for (size_t i = 0; i < AF_COUNT(objects); i++) {
        if (i == 2) {
            replace();
            objects[i] = find("file");
        }
        assert_succeeds(af_object_read(&objects[i], 0, 1, &letters[i], NULL, &error));
    }
    assert_string_equal(letters, "auA");
}

static bool is_still_coming(const af_object *object, uint64_t offset, uint64_t size)
{
    (void)object, (void)size;
    return offset == 0;
}

static void a_range_that_is_still_coming_counts_as_a_slow_read(void **state)
{
    (void)state;
    af_store slow = {.table = &(af_store_table){.readahead = is_still_coming}};
    af_object object = {.store = &slow, .exists = true, .size = 8};
    af_read_tally tally = {0};
    af_object_readahead(&object, 4, 4, &tally);
    assert_int_equal(tally.slow_reads, 0);
    af_object_readahead(&object, 0, 4, &tally);
    assert_int_equal(tally.slow_reads, 1);
    object = make("cached", "abcdef");
    af_object_readahead(&object, 0, 6, &tally);
    assert_int_equal(tally.slow_reads, 1);
}

static int count_descriptors(void)
{
    int count = 0;
    for (int number = 0; number < 1024; number++)
        count += fcntl(number, F_GETFD) >= 0;
    return count;
}

static af_object numbered[FILE_COUNT];

static void make_numbered_files(rlim_t descriptor_limit)
{
    for (int i = 0; i < FILE_COUNT; i++) {
        char key[16];
        (void)snprintf(key, sizeof key, "%d", i);
        scratch_write(key, &i, sizeof i);
        numbered[i] = find(key);
    }
    struct rlimit limit = {descriptor_limit, usual_limit.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

static bool reads_its_number(int file)
{
    int found = -1;
    return af_object_read(&numbered[file], 0, sizeof found, &found, NULL, NULL) == ANNFEED_OK &&
           found == file;
}

static bool reads_all_numbers(void)
{
    bool right = true;
    for (int i = 0; i < FILE_COUNT; i++)
        right &= reads_its_number(i);
    return right;
}

static void descriptors_are_bounded_and_close_with_their_store(void **state)
{
    (void)state;
    int before = count_descriptors();
    make_numbered_files(LOW_LIMIT);
    assert_true(reads_all_numbers());
    assert_int_equal(count_descriptors(), before + LOW_LIMIT / 4);
    af_store_release(store);
    store = NULL;
    assert_int_equal(count_descriptors(), before);
}

static void idle_descriptors_give_way_when_the_process_runs_out(void **state)
{
    (void)state;
    make_numbered_files(LOW_LIMIT);
    assert_true(reads_its_number(0));
    int taken[LOW_LIMIT];
    int count = 0;
    while ((taken[count] = open(".", O_RDONLY)) >= 0)
        count++;
    bool right = reads_all_numbers();
    while (count > 0)
        close(taken[--count]);
    assert_true(right);
}

static atomic_bool stop;
static atomic_int wrong_reads;

static void *read_at_random(void *key)
{
    for (uint64_t i = 0; !stop || i < 2000; i++) {
        int file = (int)af_random_below(*(uint64_t *)key, i, i % 2 ? 4 : FILE_COUNT);
        wrong_reads += !reads_its_number(file);
    }
    return NULL;
}

static void threads_and_forked_children_share_a_store(void **state)
{
    (void)state;
    skip_if_emulated("qemu forks while other threads hold its own locks, and the child hangs");
    make_numbered_files(LOW_LIMIT);
    pthread_t threads[THREAD_COUNT];
    uint64_t keys[THREAD_COUNT];
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        keys[i] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, read_at_random, &keys[i]), 0);
    }
    int failed_children = 0;
    for (int i = 0; i < 10; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(reads_all_numbers() ? 0 : 1);
        int status = -1;
        failed_children += child < 0 || waitpid(child, &status, 0) != child || status != 0;
    }
    stop = true;
    for (size_t i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    assert_int_equal(failed_children, 0);
    assert_int_equal(wrong_reads, 0);
}

#define store_test(test) cmocka_unit_test_setup_teardown(test, open_store, close_store)

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(reads_exact_ranges_and_tallies_them),
        store_test(reads_what_is_only_partly_in_the_page_cache),
        store_test(a_range_past_the_end_is_damage_and_allocates_nothing),
        store_test(a_file_is_a_store_that_outlasts_a_change_of_folder),
        store_test(only_regular_files_are_objects),
        store_test(keys_cannot_leave_the_store),
        store_test(lists_one_level_in_order),
        store_test(the_notes_of_macos_are_not_listed_but_go_with_their_folder),
        store_test(paths_split_as_by_dirname_and_basename),
        store_test(any_change_to_a_file_is_reported),
        store_test(new_permissions_and_links_are_no_change),
        store_test(files_of_one_size_and_date_share_no_descriptor),
        store_test(a_range_that_is_still_coming_counts_as_a_slow_read),
        store_test(descriptors_are_bounded_and_close_with_their_store),
        store_test(idle_descriptors_give_way_when_the_process_runs_out),
        store_test(threads_and_forked_children_share_a_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
