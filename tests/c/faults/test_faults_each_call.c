/* Fails each allocation, and each read, in turn. Every run must end in an error that gives the
 * cause or in the right result, and must give back all that it took. That takes minutes and needs
 * ANNFEED_EVERY_FAULT=1, as in `make faults`. Without, calls with the same nearest callers count as
 * one, and those of long runs are sampled. */
#include <errno.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dictionary.h"
#include "base/system.h"
#include "fuzz/fuzz.h"
#include "interposer/call_faults.h"
#include "support/hdf5_leaks.h"
#include "support/long_study.h"
#include "support/shuffle_runs.h"
#include "support/studies.h"
#include "support/zip_files.h"

enum {
    MAX_STEPS = 1 << 16,
    LASTING_RUNS = 4, /* in which all calls fail from some step on */
    HANG_SECONDS = 60,
};

/* The longer a run takes, the fewer are made. */
#ifdef __SANITIZE_ADDRESS__
#define STEPS_PER_STRIDE 700
#else
#define STEPS_PER_STRIDE 2000
#endif

typedef struct {
    annfeed_status (*run)(void *context, annfeed_error *error);
    /* Says whether the outcome is right, and restores the starting point. Nothing fails in it. */
    bool (*settle)(void *context, annfeed_status status);
    void *context;
} scenario;

static int flaws;
static af_dictionary met_chains = {.keys.dtype = ANNFEED_UINT64};

static bool gives_cause(call_kind kind, annfeed_status status, const char *message)
{
    if (kind == READS)
        return status == ANNFEED_ERROR_IO && strstr(message, strerror(EIO));
    if (status == ANNFEED_ERROR_IO)
        return strstr(message, "cannot start") != NULL;
    return status == ANNFEED_ERROR_MEMORY && strstr(message, "memory");
}

/* Returns the number of steps that were taken. */
static long run_once(const scenario *test, call_fault_plan plan, annfeed_status *status)
{
    annfeed_error error = {0};
    holdings before = count_holdings();
    alarm(HANG_SECONDS);
    call_faults = plan;
    *status = test->run(test->context, &error);
    long steps = call_faults.steps_taken;
    call_faults = (call_fault_plan){0};
    alarm(0);
    holdings after = count_holdings();
    const char *flaw = NULL;
    if (*status != ANNFEED_OK &&
        (!plan.step || error.status != *status || !gives_cause(plan.kind, *status, error.message)))
        flaw = "the error does not give the cause";
    if (memcmp(&before, &after, sizeof before) != 0)
        flaw = "something was not given back";
    if (!test->settle(test->context, *status))
        flaw = "the result is wrong";
    if (flaw)
        print_error("%s %ld%s: %s; status %d: %s\n", plan.kind == READS ? "read" : "allocation",
                    plan.step, plan.lasts ? " and all later" : "", flaw, *status, error.message);
    flaws += flaw != NULL;
    return steps;
}

static void fail_each_of(call_kind kind, const scenario *test)
{
    static uint64_t chains[MAX_STEPS];
    annfeed_error error;
    annfeed_status status;
    long steps = run_once(
        test, (call_fault_plan){kind, .chains = chains, .chain_capacity = MAX_STEPS}, &status);
    assert_in_range(steps, LASTING_RUNS, MAX_STEPS);
    bool takes_all = af_environment_count("ANNFEED_EVERY_FAULT", 0);
    long stride = 1 + steps / STEPS_PER_STRIDE;
    long runs = 0;
    long failures = 0;
    for (long step = 1; step <= steps; step++) {
        af_bytes chain = {(const uint8_t *)&chains[step - 1], sizeof *chains};
        bool is_new = af_dictionary_find(&met_chains, chain) < 0;
        assert_succeeds(af_dictionary_add(&met_chains, chain, NULL, &error));
        if (!takes_all && !(is_new && met_chains.keys.length % stride == 0))
            continue;
        run_once(test, (call_fault_plan){kind, step, .lasts = false}, &status);
        runs++;
        failures += status != ANNFEED_OK;
    }
    for (long step = 1; step <= steps; step += steps / LASTING_RUNS) {
        run_once(test, (call_fault_plan){kind, step, .lasts = true}, &status);
        assert_true(step > steps / 2 || status != ANNFEED_OK);
    }
    print_message("%ld of %ld %s were failed, and %ld ended the run\n", runs, steps,
                  kind == READS ? "reads" : "allocations", failures);
}

static void fail_each_call(scenario test)
{
    flaws = 0;
    fail_each_of(ALLOCATIONS, &test);
    fail_each_of(READS, &test);
    assert_int_equal(flaws, 0);
}

typedef struct {
    study_reading reading;
    bool is_exact;
} loading;

static annfeed_status load(void *context, annfeed_error *error)
{
    loading *self = context;
    return study_read(&self->reading, &self->is_exact, error);
}

static bool settle_loading(void *context, annfeed_status status)
{
    (void)status;
    return ((loading *)context)->is_exact;
}

static void fail_loading(study_reading reading)
{
    fail_each_call((scenario){load, settle_loading, &(loading){.reading = reading}});
}

static void an_epoch_of_h5ad_with_obs(void **state)
{
    (void)state;
    fail_loading((study_reading){{"0.h5ad"}, .obs = true});
}

static void an_epoch_of_h5ad_whose_values_lie_in_other_files(void **state)
{
    (void)state;
    fail_loading((study_reading){{"elsewhere.h5ad"}, .obs = true, .var = true});
}

/* Each seed is a decoded size and a frame. */
static annfeed_status decode_frames(void *context, annfeed_error *error)
{
    annfeed_values seeds = af_values_view(context);
    af_codec_chain chain = {{{.kind = AF_CODEC_BLOSC2}}, 1};
    annfeed_status status = ANNFEED_OK;
    for (int64_t i = 0; i < seeds.length && status == ANNFEED_OK; i++) {
        af_bytes frame = af_item(&seeds, i);
        size_t size = fuzz_take(&frame, 2);
        af_decoder *decoder;
        AF_TRY(af_decoder_create(&decoder, error));
        status = af_decode(decoder, &(af_encoded){&chain, 0, frame, size}, &frame, error);
        af_decoder_free(decoder);
    }
    return status;
}

static bool settle_decoding(void *context, annfeed_status status)
{
    (void)context;
    return status == ANNFEED_OK || status == ANNFEED_ERROR_MEMORY;
}

static void decoding_blosc2_frames(void **state)
{
    (void)state;
    fuzz_seeds seeds = {AF_STRINGS, AF_STRINGS};
    FUZZ_BLOSC2.seed(&seeds);
    flaws = 0;
    fail_each_of(ALLOCATIONS, &(scenario){decode_frames, settle_decoding, &seeds.sound});
    fuzz_free_seeds(&seeds);
    assert_int_equal(flaws, 0);
}

static void an_epoch_of_a_portable_collection_with_obs_and_codes(void **state)
{
    (void)state;
    fail_loading((study_reading){{"0.portable"}, .obs = true, .codes = true});
}

static void an_epoch_of_a_packed_collection_with_further_arrays_and_direct_io(void **state)
{
    (void)state;
    fail_loading((study_reading){{"0.packed"}, .arrays = true, .options.direct_io = true});
}

static void an_epoch_of_joined_genes_with_transforms(void **state)
{
    (void)state;
    fail_loading((study_reading){
        {"0.portable", "1.packed"},
        .var = true,
        .options = {.threads = 2, .normalize_total = 100, .log1p = true, .dense = true}});
}

static annfeed_status load_long(void *context, annfeed_error *error)
{
    return long_study_read(context, error);
}

static bool settle_long(void *context, annfeed_status status)
{
    (void)status;
    return ((long_reading *)context)->is_exact;
}

static long_reading fail_long_reading(long_storage storage, long_reading reading)
{
    long_study_write(storage);
    fail_each_call((scenario){load_long, settle_long, &reading});
    return reading;
}

static void single_rows_from_packed_segments(void **state)
{
    (void)state;
    long_reading scattered = {.is_scattered = true, .options.threads = 1};
    assert_true(fail_long_reading(IN_SEGMENTS, scattered).has_widened_cache);
}

static void runs_that_meet_in_a_packed_chunk_and_are_narrowed(void **state)
{
    (void)state;
    fail_long_reading(IN_SEGMENTS, (long_reading){.options = {.threads = 2, .narrow = true}});
}

static void single_rows_from_older_chunks_which_are_kept(void **state)
{
    (void)state;
    long_reading scattered = {.is_scattered = true, .options = {.threads = 1, .direct_io = true}};
    assert_true(fail_long_reading(IN_OLDER_TALL_CHUNKS, scattered).has_kept_chunks);
}

static void runs_from_a_tall_chunk_which_is_kept(void **state)
{
    (void)state;
    long_reading runs = {.options.threads = 2};
    assert_true(fail_long_reading(IN_ONE_BLOSC_CHUNK, runs).has_kept_chunks);
}

static zip_file archive; /* nftw passes no context */

static int add_to_archive(const char *path, const struct stat *facts, int kind,
                          struct FTW *position)
{
    (void)facts, (void)position;
    uint8_t bytes[SMALL_FILE_BYTES];
    if (kind == FTW_F)
        zip_add(&archive, path, archive.count % 2 ? AF_ZIP_STORED : AF_ZIP_DEFLATED,
                (af_bytes){bytes, scratch_read(path, bytes)});
    return 0;
}

static void an_epoch_of_a_zipped_collection(void **state)
{
    (void)state;
    link_tree("0.portable", "top");
    assert_int_equal(nftw("top", add_to_archive, 8, FTW_PHYS), 0);
    zip_finish(&archive);
    scratch_write("0.zip", archive.bytes.data, archive.bytes.size);
    af_buffer_free(&archive.bytes);
    fail_loading((study_reading){{"0.zip"}, .obs = true});
}

typedef struct {
    const char *path;
    annfeed_verify_summary summary;
    annfeed_error problem;
} verifying;

static void keep_problem(void *context, const char *message, bool is_warning)
{
    annfeed_error *problem = context;
    if (is_warning && problem->status == ANNFEED_OK)
        af_error_set(problem, ANNFEED_ERROR_IO, "%s", message);
}

/* What cannot be read is a problem to verify, and not a failure. */
static annfeed_status verify(void *context, annfeed_error *error)
{
    verifying *self = context;
    self->problem.status = ANNFEED_OK;
    annfeed_verify_options options = {1, .observer = {NULL, keep_problem, &self->problem}};
    AF_TRY(annfeed_verify(self->path, &options, &self->summary, error));
    *error = self->problem;
    /* A failure that it passed over would have left a check undone. */
    if (error->status == ANNFEED_OK && call_faults.step > 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "verify found the data sound");
    return error->status;
}

static bool settle_verifying(void *context, annfeed_status status)
{
    return status != ANNFEED_OK || ((verifying *)context)->summary.rows == STUDY_ROWS;
}

static void verifying_a_collection(void **state)
{
    (void)state;
    fail_each_call((scenario){verify, settle_verifying, &(verifying){.path = "0.packed"}});
}

typedef struct {
    shuffle_run run;
    uint64_t old; /* digests of the collection */
    uint64_t new;
} shuffling;

static annfeed_status shuffle(void *context, annfeed_error *error)
{
    return run_shuffle(&((shuffling *)context)->run, error);
}

static bool settle_shuffling(void *context, annfeed_status status)
{
    const shuffling *self = context;
    bool is_right = digest_collection() == (status == ANNFEED_OK ? self->new : self->old);
    link_tree("start", "place");
    return is_right;
}

static void fail_shuffling(shuffle_run run)
{
    annfeed_error error;
    link_tree("place", "start");
    shuffling test = {run, .old = digest_collection()};
    assert_succeeds(run_shuffle(&run, &error));
    test.new = digest_collection();
    link_tree("start", "place");
    fail_each_call((scenario){shuffle, settle_shuffling, &test});
}

static void a_shuffle_that_joins_genes_and_groups_rows(void **state)
{
    (void)state;
    shuffle_run run = {.inputs = {{.path = "0.portable"}, {.path = "1.folder"}},
                       .count = 2,
                       .options = {.has_seed = true, .threads = 1}};
    run.options.groupby = (annfeed_selection){true, (const char *[]){"label"}, 1};
    run.options.arrays = (annfeed_selection){true, (const char *[]){"obsm/place"}, 1};
    run.options.encoding = ANNFEED_ENCODING_PACKED;
    run.options.gene_order = ANNFEED_GENE_ORDER_FREQUENCY;
    fail_shuffling(run);
}

static void an_append_that_transposes_and_spills(void **state)
{
    (void)state;
    scratch_remove("place");
    assert_int_equal(mkdir("place", 0700), 0);
    fail_shuffling(plan_append());
}

static int write_studies(void **state)
{
    if (shuffle_enter(state) != 0)
        return -1;
    study_write(0, "0.h5ad");
    study_write(1, "1.h5ad");
    study_write_elsewhere("0.h5ad", "elsewhere.h5ad");
    assert_int_equal(mkdir("1.folder", 0700), 0);
    assert_int_equal(link("1.h5ad", "1.folder/dataset_0.h5ad"), 0);
    study_collect("0.h5ad", "0.portable", ANNFEED_ENCODING_PORTABLE, STUDY_ROWS);
    study_collect("0.h5ad", "0.packed", ANNFEED_ENCODING_PACKED, STUDY_ROWS);
    study_collect("1.h5ad", "1.packed", ANNFEED_ENCODING_PACKED, STUDY_ROWS);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_epoch_of_h5ad_with_obs),
        cmocka_unit_test(an_epoch_of_h5ad_whose_values_lie_in_other_files),
        cmocka_unit_test(decoding_blosc2_frames),
        cmocka_unit_test(an_epoch_of_a_portable_collection_with_obs_and_codes),
        cmocka_unit_test(an_epoch_of_a_packed_collection_with_further_arrays_and_direct_io),
        cmocka_unit_test(an_epoch_of_joined_genes_with_transforms),
        cmocka_unit_test(single_rows_from_packed_segments),
        cmocka_unit_test(runs_that_meet_in_a_packed_chunk_and_are_narrowed),
        cmocka_unit_test(single_rows_from_older_chunks_which_are_kept),
        cmocka_unit_test(runs_from_a_tall_chunk_which_is_kept),
        cmocka_unit_test(an_epoch_of_a_zipped_collection),
        cmocka_unit_test(verifying_a_collection),
        cmocka_unit_test(a_shuffle_that_joins_genes_and_groups_rows),
        cmocka_unit_test(an_append_that_transposes_and_spills),
    };
    return cmocka_run_group_tests(tests, write_studies, scratch_leave);
}
