/* Changes a byte of a collection's file, cuts one or deletes one, at random, and deletes each
 * folder. The loader must fail or give exact rows, and verify must report the damage. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/names.h"
#include "base/random.h"
#include "base/system.h"
#include "support/long_study.h"
#include "support/shuffle_runs.h"
#include "support/studies.h"

/* For each encoding; `make faults` takes the most. Sanitizers make a run many times slower. */
#ifdef __SANITIZE_ADDRESS__
#define DATA_TRIALS 60
#else
#define DATA_TRIALS (af_environment_count("ANNFEED_EVERY_FAULT", 0) ? 520 : 200)
#endif
#define METADATA_TRIALS (DATA_TRIALS / 10)
#define VERIFY_EVERY 8 /* it costs more than loading; with ANNFEED_EVERY_FAULT=1 it always runs */

#define COLLECTION "study.zarr"

typedef enum {
    DELETE,
    CUT,
    CHANGE,
} harm;

static const study_reading EVERYTHING = {{COLLECTION}, .obs = true, .var = true, .arrays = true};

/* nftw passes no context. */
static af_names data_files;
static af_names documents;
static af_names folders;

static int note_file(const char *path, const struct stat *facts, int kind, struct FTW *position)
{
    (void)facts;
    af_names *list = strcmp(path + position->base, "zarr.json") == 0 ? &documents : &data_files;
    return position->level > 0 &&
           af_names_add(kind == FTW_D ? &folders : list, path, NULL) != ANNFEED_OK;
}

typedef struct {
    annfeed_status status; /* of the loader */
    annfeed_error error;
    bool is_exact;
    bool passes_verify;
} outcome;

static outcome examine(bool verifies)
{
    outcome found = {0};
    found.status = study_read(&EVERYTHING, &found.is_exact, &found.error);
    if (!verifies)
        return found;
    annfeed_verify_summary summary;
    annfeed_status status =
        annfeed_verify(COLLECTION, &(annfeed_verify_options){.threads = 1}, &summary, NULL);
    found.passes_verify = status == ANNFEED_OK && summary.problems == 0;
    return found;
}

/* NULL if the damage was dealt with as it should be. */
static const char *flaw_in(const outcome *found)
{
    if (!found->is_exact)
        return "the loader gives wrong rows";
    if (found->passes_verify)
        return "verify finds nothing";
    if (found->status != ANNFEED_OK && !strstr(found->error.message, COLLECTION))
        return "the error does not name the collection";
    return NULL;
}

static void remove_each_folder(void)
{
    for (size_t i = 0; i < folders.count; i++) {
        assert_int_equal(rename(folders.items[i], "aside"), 0);
        outcome found = examine(true);
        if (flaw_in(&found))
            fail_msg("without %s: %s; %s", folders.items[i], flaw_in(&found), found.error.message);
        assert_int_equal(rename("aside", folders.items[i]), 0);
    }
}

/* Puts the file back afterwards. */
static outcome try_damage(const char *path, harm kind, uint64_t key)
{
    uint8_t bytes[SMALL_FILE_BYTES];
    size_t size = scratch_read(path, bytes);
    assert_true(size > 1);
    /* A document may end in a newline, which it can do without. */
    size_t at = (size_t)af_random_below(key, 2, (int64_t)size - (kind == CUT));
    uint8_t flipped = kind == CHANGE ? (uint8_t)(1 + af_random_below(key, 3, 255)) : 0;
    bytes[at] ^= flipped;
    if (kind == DELETE)
        assert_int_equal(unlink(path), 0);
    else
        scratch_write(path, bytes, kind == CUT ? at : size);
    outcome found = examine(af_environment_count("ANNFEED_EVERY_FAULT", 0) ||
                            af_random_below(key, 4, VERIFY_EVERY) == 0);
    bytes[at] ^= flipped;
    scratch_write(path, bytes, size);
    return found;
}

/* Goes round the files, so that each gets its share. Returns how often the loader failed. */
static int damage_at_random(const af_names *files, int trials, int64_t kinds, uint64_t seed)
{
    int refusals = 0;
    for (int trial = 0; trial < trials; trial++) {
        uint64_t key = af_random(seed, (uint64_t)trial);
        const char *path = files->items[(size_t)trial % files->count];
        harm kind = (harm)af_min(af_random_below(key, 1, kinds), CHANGE);
        outcome found = try_damage(path, kind, key);
        if (flaw_in(&found))
            fail_msg("trial %d, harm %d to %s: %s; %s", trial, kind, path, flaw_in(&found),
                     found.error.message);
        refusals += found.status != ANNFEED_OK;
    }
    return refusals;
}

static void damage(annfeed_encoding encoding)
{
    study_write(0, "study.h5ad");
    study_collect("study.h5ad", COLLECTION, encoding, STUDY_ROWS / 2);
    assert_int_equal(nftw(COLLECTION, note_file, 8, FTW_PHYS), 0);
    af_names_sort(&data_files);
    af_names_sort(&documents);
    /* Four in six are changes. The loader reads all but uns and the second dataset's var. */
    int refusals = damage_at_random(&data_files, DATA_TRIALS, 6, encoding);
    print_message("the loader refused %d of %d, in %zu files\n", refusals, DATA_TRIALS,
                  data_files.count);
    assert_in_range(refusals, DATA_TRIALS * 3 / 4, DATA_TRIALS - 1);
    /* Metadata has no checksum, so a changed byte may be no more than another name. */
    assert_true(damage_at_random(&documents, METADATA_TRIALS, CHANGE, encoding) > 0);
    if (encoding == ANNFEED_ENCODING_PORTABLE) /* the other has the same folders */
        remove_each_folder();
    outcome restored = examine(true);
    assert_true(restored.status == ANNFEED_OK && restored.is_exact && restored.passes_verify);
    af_names_free(&data_files);
    af_names_free(&documents);
    af_names_free(&folders);
}

static void damage_to_a_portable_collection_is_never_missed(void **state)
{
    (void)state;
    damage(ANNFEED_ENCODING_PORTABLE);
}

static void damage_to_a_packed_collection_is_never_missed(void **state)
{
    (void)state;
    damage(ANNFEED_ENCODING_PACKED);
}

static void flip(int file, off_t at, uint8_t bits)
{
    uint8_t byte;
    assert_int_equal(pread(file, &byte, 1, at), 1);
    byte ^= bits;
    assert_int_equal(pwrite(file, &byte, 1, at), 1);
}

/* Changes a byte in each chunk of an array, for every other key in the chunks' heads. */
static void flip_in_each_chunk(const char *array, uint64_t key)
{
    for (uint64_t chunk = 0;; chunk++) {
        char path[64];
        (void)snprintf(path, sizeof path, LONG_STUDY "/X/%s/c/%d", array, (int)chunk);
        int file = open(path, O_RDWR);
        if (file < 0)
            return;
        int64_t size = key % 2 ? lseek(file, 0, SEEK_END) : 160;
        flip(file, af_random_below(key, chunk, size), (uint8_t)(1 << key / 2 % 8));
        close(file);
    }
}

static void damage_to_chunks_that_are_read_in_part_never_reaches_a_batch(void **state)
{
    (void)state;
    for (long_storage storage = IN_SEGMENTS; storage <= IN_ONE_BLOSC_CHUNK; storage++) {
        long_study_write(storage);
        int trials = storage == IN_SEGMENTS ? 32 : 16, refusals = 0;
        for (int trial = 0; trial < trials; trial++) {
            annfeed_error error;
            const char *array = trial & 2 ? "indices" : "data";
            long_reading reading = {trial & 4, .options = {.threads = 3, .direct_io = trial & 8}};
            flip_in_each_chunk(array, (uint64_t)trial);
            annfeed_status status = long_study_read(&reading, &error);
            flip_in_each_chunk(array, (uint64_t)trial);
            assert_true(reading.is_exact);
            assert_true(status == ANNFEED_OK ||
                        (status == ANNFEED_ERROR_CORRUPT && strstr(error.message, array)));
            refusals += status != ANNFEED_OK;
        }
        assert_true(refusals > trials / 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        shuffle_test(damage_to_a_portable_collection_is_never_missed),
        shuffle_test(damage_to_a_packed_collection_is_never_missed),
        shuffle_test(damage_to_chunks_that_are_read_in_part_never_reaches_a_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
