/* A zip archive's directory and members. A part of a member must agree with all of it. */
#include "fuzz/fuzz.h"
#include "store/zip.h"
#include "support/zip_files.h"

enum {
    MAX_KEYS = 8,
    LONG_BYTES = 700 * AF_KIB, /* enough for an entrance in the middle */
};

static bool read_member(const af_object *member)
{
    if (!member->exists || member->size > (uint64_t)2 * LONG_BYTES)
        return true;
    af_buffer whole = {0};
    af_buffer part = {0};
    uint64_t offset = member->size - member->size / 4;
    bool has_whole = af_object_read_into(member, 0, member->size, &whole, NULL, NULL) == ANNFEED_OK;
    bool has_part =
        af_object_read_into(member, offset, member->size - offset, &part, NULL, NULL) == ANNFEED_OK;
    fuzz_require(!has_whole ||
                 (has_part && memcmp(whole.data + offset, part.data, part.size) == 0));
    af_buffer_free(&whole);
    af_buffer_free(&part);
    return has_whole;
}

static bool walk(af_store *store)
{
    bool taken = true;
    af_names keys = {0};
    fuzz_succeeds(af_names_add(&keys, "", NULL));
    for (size_t i = 0; i < keys.count && i < MAX_KEYS; i++) {
        af_object member;
        af_names children = {0};
        taken &= af_store_find(store, keys.items[i], &member, NULL) == ANNFEED_OK &&
                 read_member(&member) &&
                 af_store_list(store, keys.items[i], &children, NULL) == ANNFEED_OK;
        for (size_t child = 0; child < children.count; child++)
            fuzz_succeeds(
                af_names_adopt(&keys, af_path_join(keys.items[i], children.items[child]), NULL));
        af_names_free(&children);
    }
    af_names_free(&keys);
    return taken;
}

static bool run(af_bytes input)
{
    af_object file = fuzz_object(input);
    af_store *store;
    bool taken = af_store_open_zip(&file, zip_is_marker, &store, NULL) == ANNFEED_OK && walk(store);
    af_store_release(store);
    af_store_release(file.store);
    return taken;
}

static void add_archive(af_values *seeds, zip_file *zip)
{
    zip_finish(zip);
    fuzz_add(seeds, FUZZ_NO_SETTINGS, af_buffer_bytes(&zip->bytes));
    af_buffer_free(&zip->bytes);
}

static void seed(fuzz_seeds *seeds)
{
    for (int is_zip64 = 0; is_zip64 < 2; is_zip64++) {
        zip_file zip = {.is_zip64 = is_zip64};
        zip_add(&zip, "top/a/b", AF_ZIP_STORED, FUZZ_TEXT("earlier"));
        zip_add(&zip, "top/a/b", AF_ZIP_STORED, FUZZ_TEXT("later"));
        zip_add(&zip, "top/c", AF_ZIP_DEFLATED,
                FUZZ_TEXT("again and again and again and again and again and again and again"));
        add_archive(&seeds->sound, &zip);
    }
    zip_file zip = {0};
    uint8_t *zeros = calloc(LONG_BYTES, 1);
    zip_add(&zip, "top/long", AF_ZIP_DEFLATED, (af_bytes){zeros, LONG_BYTES});
    add_archive(&seeds->sound, &zip);
    zip = (zip_file){0};
    zip_add_stream(&zip, (af_zip_member){FUZZ_TEXT("top/a"), .stored_size = 9, .size = 9}, zeros);
    add_archive(&seeds->faulty, &zip);
    free(zeros);
}

const fuzz_target FUZZ_ZIP = {"zip", run, seed};
