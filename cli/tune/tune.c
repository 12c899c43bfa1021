/* annfeed tune: which Loader arguments suit this data on this machine. */
#include <math.h>

#include "arguments/command.h"
#include "arguments/quantity.h"
#include "measure/system.h"
#include "output/progress.h"
#include "output/text.h"
#include "tune/report.h"
#include "tune/trial.h"

/* Shares of --seconds. */
#define WARMING_SHARE 0.2
#define TRIAL_SHARE 0.2
#define TIMED_SHARE 0.02

#define LEAST_STEP_SECONDS 2.0 /* seconds for any step, however few were asked for */
#define GRACE 3.0              /* seconds for the last trial to die */

enum {
    DEFAULT_SECONDS = 45,
    OVERTIME = 10, /* seconds more, only to get a first result and to try direct I/O */
};

typedef struct {
    cli_data data;
    cli_search search;
    double seconds;
    double started;
} tuning;

static double step_seconds(const tuning *job, double share)
{
    return fmax(job->seconds * share, LEAST_STEP_SECONDS);
}

static double seconds_to_deadline(const tuning *job)
{
    return job->started + fmax(job->seconds, DEFAULT_SECONDS) + OVERTIME - cli_now();
}

/* Until there is a result, fewer --seconds than the default do not hurry it. */
static double seconds_left(const tuning *job)
{
    if (!cli_search_choice(&job->search))
        return seconds_to_deadline(job);
    return job->started + job->seconds - cli_now();
}

static cli_trial plan_trial(const tuning *job, cli_setting setting, uint64_t seed)
{
    return (cli_trial){
        .source = job->data.source,
        .row_count = job->data.trial_rows,
        .batch_size = job->search.space.batch_size,
        .setting = setting,
        .seed = seed,
        .one_epoch = job->data.cache != CLI_WARM,
        .timed_seconds = job->seconds * TIMED_SHARE,
    };
}

static void try_setting(tuning *job, cli_setting setting, uint64_t seed)
{
    const cli_space *space = &job->search.space;
    cli_data_reset_cache(&job->data, fmin(LEAST_STEP_SECONDS, seconds_left(job)));
    cli_trial trial = plan_trial(job, setting, seed);
    bool has_choice = cli_search_choice(&job->search) != NULL;
    bool is_last_resort = !has_choice && cli_setting_window(space, setting) ==
                                             cli_setting_window(space, cli_setting_smallest(space));
    double left = seconds_left(job);
    double limit = is_last_resort ? left : fmin(space->trial_seconds, left);
    cli_trial_run(&trial, limit);
    /* A trial that the end of the search cut short says nothing about its setting. */
    if (trial.outcome.steady || !has_choice || limit < left)
        cli_search_record(&job->search, setting, trial.outcome);
}

/* Only for data that training will not find in the page cache either. */
static void try_direct_io(tuning *job)
{
    const cli_tried *choice = cli_search_choice(&job->search);
    double limit = fmin(job->search.space.trial_seconds, seconds_to_deadline(job));
    bool is_read_from_disk =
        job->data.cache == CLI_COLD_AS_ASKED || job->data.cache == CLI_COLD_TOO_LARGE;
    if (!choice || limit < 1 || !is_read_from_disk)
        return;
    cli_data_reset_cache(&job->data, 1);
    cli_trial trial = plan_trial(job, choice->setting, 0);
    trial.direct_io = true;
    cli_trial_run(&trial, limit);
    job->search.direct = trial.outcome;
}

static void run_trials(tuning *job)
{
    cli_progress progress = cli_progress_begin();
    cli_progress_draw(&progress, "reading", 0, 0);
    cli_data_settle_cache(&job->data, &job->search,
                          fmin(step_seconds(job, WARMING_SHARE), seconds_left(job) / 3));
    cli_setting setting;
    for (uint64_t seed = 0; seconds_left(job) > 0 && cli_search_next(&job->search, &setting);
         seed++) {
        cli_progress_draw(&progress, "trying settings",
                          fmin((cli_now() - job->started) / job->seconds, 1), 0);
        try_setting(job, setting, seed);
    }
    try_direct_io(job);
    cli_progress_end(&progress);
}

_Noreturn static void explain_no_choice(const cli_search *search)
{
    const cli_space *space = &search->space;
    cli_setting smallest = cli_setting_smallest(space);
    double needed = cli_setting_memory(space, smallest);
    if (search->count > 0)
        needed = (double)search->tried[search->count - 1].outcome.peak_memory;
    if (needed <= space->memory)
        CLI_FAIL("no batch came in time; lower --batch-size, or allow more --seconds");
    CLI_FAIL("%s of memory is too little: two windows of %s rows and the cache need %.0f MB. "
             "Raise --memory%s",
             cli_bytes((int64_t)space->memory).text,
             cli_count(cli_setting_window(space, smallest)).text, needed / 1e6 + 0.5,
             space->batch_size > CLI_FEWEST_CHUNKS ? ", or lower --batch-size" : "");
}

static cli_exit run(char **arguments)
{
    tuning job = {
        .data.x = "X",
        .search.space = {.batch_size = CLI_DEFAULT_BATCH_SIZE,
                         .cores = annfeed_default_threads(),
                         .cache_bytes = (double)annfeed_cache_limit()},
        .started = cli_now(),
    };
    cli_space *space = &job.search.space;
    uint64_t memory = UINT64_C(2) << 30;
    int64_t seconds = DEFAULT_SECONDS;
    bool cold = false;
    bool as_json = false;
    const cli_option options[] = {
        cli_x_option(&job.data.x),
        cli_batch_size_option(&space->batch_size),
        {"--memory", "SIZE", "the most that the loader may hold (default: 2GB)",
         .parse = cli_parse_size, .into = &memory},
        {"--seconds", "N", "stop trying settings after this long", .count = &seconds, 86400},
        {"--cold", NULL, "read from the disk even if the data fits in memory", .flag = &cold},
        cli_allow_files_option(&job.data.allowed),
        {"--json", NULL, "print a JSON object", .flag = &as_json},
        {0},
    };
    job.data.paths = cli_parse(&cli_tune, options, arguments);
    job.seconds = (double)seconds;
    job.data.cache = cli_has_urls(job.data.paths) ? CLI_COLD_REMOTE
                     : cold                       ? CLI_COLD_AS_ASKED
                                                  : CLI_WARM;
    space->memory = fmin((double)memory, (double)annfeed_memory_limit());
    space->trial_seconds = step_seconds(&job, TRIAL_SHARE);
    cli_give_up_after(seconds_to_deadline(&job) + GRACE);
    cli_data_open(&job.data, space);
    run_trials(&job);
    if (!cli_search_choice(&job.search))
        explain_no_choice(&job.search);
    (as_json ? cli_tune_print_json : cli_tune_print_text)(&job.data, &job.search);
    annfeed_source_free(job.data.source);
    return CLI_SUCCESS;
}

const cli_command cli_tune = {
    .name = "tune",
    .summary = "find the Loader arguments that suit the paths and this machine",
    .description = "Tries chunk_size, preload_nchunks and threads within the memory limit, in\n"
                   "under a minute. Prints the best-mixed setting that is about as fast as any,\n"
                   "and what limits its rate. Data too large to stay in memory is dropped from\n"
                   "the page cache before each trial.",
    .run = run,
};
