#include "tune/search.h"

#define FIRST_CHUNK_BYTES 1e6
#define FIRST_WINDOW_BYTES 256e6
#define BOOKKEEPING_BYTES_PER_ROW 96.0
#define SCRATCH_BYTES_PER_THREAD 1e6
#define REAL_GAIN 1.05 /* a climb that followed less would wander with the noise */

enum {
    THREADS_PER_CORE = 4, /* the most; beyond one they help only by waiting for the disk */
    MOST_THREADS = 1024,
    LARGEST_SPAN = 1 << 30, /* of chunk_size * preload_nchunks, unless the batch needs more */
    RUNS_TO_CONFIRM = 2,
};

/* Factors from a setting to its neighbour. */
typedef struct {
    double chunk_size, preload_nchunks, threads;
} move;

/* Both lists end with zeros. Long moves save trials, and step over one unlucky measurement. */
static const move towards_speed[] = {{1, 1, 2}, {4, 0.25, 1}, {2, 0.5, 1},
                                     {4, 1, 1}, {2, 1, 1},    {0, 0, 0}};
static const move towards_preference[] = {{0.25, 4, 1}, {0.5, 2, 1},  {1, 2, 1},
                                          {0.5, 4, 1},  {0.5, 1, 1},  {2, 2, 1},
                                          {1, 1, 0.5},  {1, 1, 0.75}, {0, 0, 0}};

static int64_t lesser(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t span_of(cli_setting setting)
{
    return setting.chunk_size * setting.preload_nchunks;
}

int64_t cli_setting_window(const cli_space *space, cli_setting setting)
{
    return lesser(span_of(setting) - span_of(setting) % space->batch_size, space->rows);
}

/* Two windows and the batch in use; a thread holds a stored chunk before and after decoding. */
double cli_setting_memory(const cli_space *space, cli_setting setting)
{
    int64_t held = 2 * cli_setting_window(space, setting) + lesser(space->batch_size, space->rows);
    double scratch = SCRATCH_BYTES_PER_THREAD + 2 * space->stored_chunk_bytes;
    return (double)held * (space->row_bytes + BOOKKEEPING_BYTES_PER_ROW) + space->cache_bytes +
           (double)setting.threads * scratch;
}

bool cli_setting_mixes_all(const cli_space *space, cli_setting setting)
{
    return cli_setting_window(space, setting) == space->rows;
}

static int64_t chunks_mixed(const cli_space *space, cli_setting setting)
{
    if (cli_setting_mixes_all(space, setting))
        return CLI_ENOUGH_CHUNKS;
    return lesser(cli_setting_window(space, setting) / setting.chunk_size, CLI_ENOUGH_CHUNKS);
}

static bool mixes_enough(const cli_space *space, cli_setting setting)
{
    return setting.chunk_size >= 1 && setting.preload_nchunks >= CLI_FEWEST_CHUNKS &&
           chunks_mixed(space, setting) >= CLI_FEWEST_CHUNKS;
}

static bool fits(const cli_space *space, cli_setting setting)
{
    return cli_setting_memory(space, setting) <= space->memory &&
           (!space->largest_window || cli_setting_window(space, setting) <= space->largest_window);
}

static cli_setting moved(cli_setting from, move by)
{
    return (cli_setting){(int64_t)((double)from.chunk_size * by.chunk_size),
                         (int64_t)((double)from.preload_nchunks * by.preload_nchunks),
                         (int64_t)((double)from.threads * by.threads)};
}

/* Replaces a setting by the one with the largest chunks that mixes enough in `span` rows. */
static bool cut_span(const cli_space *space, int64_t span, cli_setting *setting)
{
    for (int64_t size = span / CLI_FEWEST_CHUNKS; size >= 1; size /= 2) {
        cli_setting cut = {size, span / size, setting->threads};
        if (mixes_enough(space, cut)) {
            *setting = cut;
            return true;
        }
    }
    return false;
}

cli_setting cli_setting_smallest(const cli_space *space)
{
    cli_setting setting = {.threads = 1};
    for (int64_t span = CLI_FEWEST_CHUNKS; !cut_span(space, span, &setting);)
        span *= 2;
    return setting;
}

/* Halves the window or, where that is at its smallest, the threads. */
static bool shrink(const cli_space *space, cli_setting *setting)
{
    if (cut_span(space, span_of(*setting) / 2, setting))
        return true;
    setting->threads /= 2;
    return setting->threads >= 1;
}

/* Chunks as long as the stored ones and worth a read, in a window that is quick to fill. */
static bool first_setting(const cli_space *space, cli_setting *setting)
{
    *setting = cli_setting_smallest(space);
    setting->threads = lesser(space->cores, MOST_THREADS);
    while ((setting->chunk_size < space->stored_chunk_rows ||
            (double)setting->chunk_size * space->row_bytes < FIRST_CHUNK_BYTES) &&
           2 * (double)span_of(*setting) * (space->row_bytes + BOOKKEEPING_BYTES_PER_ROW) <=
               FIRST_WINDOW_BYTES &&
           span_of(*setting) < space->rows)
        cut_span(space, 2 * span_of(*setting), setting);
    while (!fits(space, *setting))
        if (!shrink(space, setting))
            return false;
    return true;
}

/* Its place among the trials, or their count. */
static size_t find(const cli_search *search, cli_setting wanted)
{
    size_t place = 0;
    for (; place < search->count; place++) {
        cli_setting setting = search->tried[place].setting;
        if (setting.chunk_size == wanted.chunk_size && setting.threads == wanted.threads &&
            setting.preload_nchunks == wanted.preload_nchunks)
            break;
    }
    return place;
}

static bool is_usable(const cli_search *search, const cli_tried *tried)
{
    return tried->outcome.rate > 0 && (double)tried->outcome.peak_memory <= search->space.memory;
}

/* A later trial takes the lead only by beating it `margin` times. */
static const cli_tried *leader(const cli_search *search, double margin)
{
    const cli_tried *best = NULL;
    for (const cli_tried *at = search->tried; at < search->tried + search->count; at++)
        if (is_usable(search, at) && (!best || at->outcome.rate > margin * best->outcome.rate))
            best = at;
    return best;
}

const cli_tried *cli_search_fastest(const cli_search *search)
{
    return leader(search, 1);
}

static bool is_preferred(const cli_space *space, cli_setting a, cli_setting b)
{
    if (chunks_mixed(space, a) != chunks_mixed(space, b))
        return chunks_mixed(space, a) > chunks_mixed(space, b);
    /* A lone window cannot be built behind another, and its chunks make no difference. */
    if (cli_setting_mixes_all(space, a) != cli_setting_mixes_all(space, b))
        return cli_setting_mixes_all(space, b);
    if (a.chunk_size != b.chunk_size && !cli_setting_mixes_all(space, a))
        return a.chunk_size < b.chunk_size;
    if (a.threads != b.threads)
        return a.threads < b.threads;
    return a.preload_nchunks < b.preload_nchunks;
}

const cli_tried *cli_search_choice(const cli_search *search)
{
    const cli_tried *fastest = cli_search_fastest(search);
    const cli_tried *choice = fastest;
    for (size_t i = 0; fastest && i < search->count; i++) {
        const cli_tried *other = &search->tried[i];
        if (is_usable(search, other) &&
            other->outcome.rate >= fastest->outcome.rate * (100 - CLI_NOISE_PERCENT) / 100 &&
            is_preferred(&search->space, other->setting, choice->setting))
            choice = other;
    }
    return choice;
}

bool cli_search_favours_direct(const cli_search *search)
{
    const cli_outcome *direct = &search->direct;
    return (double)direct->peak_memory <= search->space.memory &&
           direct->rate * (100 - CLI_NOISE_PERCENT) / 100 > cli_search_choice(search)->outcome.rate;
}

static bool has_sensible_threads(const cli_space *space, const cli_tried *from, cli_setting to)
{
    if (to.threads <= from->setting.threads)
        return to.threads >= 1;
    int64_t per_core = from->outcome.limited_by_reading ? THREADS_PER_CORE : 1;
    return to.threads <= lesser(per_core * space->cores, MOST_THREADS);
}

/* A window grows only while it gains rows, and while a trial could still time it. */
static bool has_sensible_window(const cli_space *space, const cli_tried *from, cli_setting to)
{
    if (span_of(to) <= span_of(from->setting))
        return true;
    double seconds = (CLI_UNTIMED_WINDOWS + CLI_TIMED_WINDOWS) *
                     (double)cli_setting_window(space, to) / from->outcome.rate;
    return span_of(to) <= LARGEST_SPAN && span_of(to) / 2 < space->rows &&
           seconds <= space->trial_seconds;
}

/* The first neighbour that is still untried; with `preferred`, among those that would be. */
static bool find_neighbour(const cli_search *search, const cli_tried *from, const move *moves,
                           bool preferred, cli_setting *setting)
{
    const cli_space *space = &search->space;
    for (; moves->threads > 0; moves++) {
        cli_setting to = moved(from->setting, *moves);
        bool is_excessive =
            to.preload_nchunks > CLI_ENOUGH_CHUNKS && span_of(to) / 2 >= space->batch_size;
        if (!is_excessive && mixes_enough(space, to) && fits(space, to) &&
            has_sensible_threads(space, from, to) && has_sensible_window(space, from, to) &&
            (!preferred || is_preferred(space, to, from->setting)) &&
            find(search, to) == search->count) {
            *setting = to;
            return true;
        }
    }
    return false;
}

/* After a trial that took too much memory, or was too slow to give a batch. */
static bool retreat(const cli_search *search, cli_setting *setting)
{
    const cli_tried *last = &search->tried[search->count - 1];
    *setting = last->setting;
    if (last->outcome.rate > 0)
        return shrink(&search->space, setting);
    cut_span(&search->space, span_of(cli_setting_smallest(&search->space)), setting);
    return find(search, *setting) == search->count;
}

/* The fastest of many noisy trials was probably lucky, and so was the choice. */
static bool needs_confirming(const cli_tried *tried, cli_setting *setting)
{
    *setting = tried->setting;
    return tried->outcome.steady && tried->runs < RUNS_TO_CONFIRM;
}

bool cli_search_next(const cli_search *search, cli_setting *setting)
{
    if (search->count == 0)
        return first_setting(&search->space, setting);
    if (search->count == CLI_MOST_TRIALS)
        return false;
    const cli_tried *choice = cli_search_choice(search);
    if (!choice)
        return retreat(search, setting);
    /* The two walks take turns, since time may run out before either ends. */
    const cli_tried *lead = leader(search, REAL_GAIN);
    return (search->count % 2 == 1 &&
            find_neighbour(search, lead, towards_speed, false, setting)) ||
           find_neighbour(search, choice, towards_preference, true, setting) ||
           find_neighbour(search, lead, towards_speed, false, setting) ||
           needs_confirming(cli_search_fastest(search), setting) ||
           needs_confirming(choice, setting);
}

void cli_search_record(cli_search *search, cli_setting setting, cli_outcome outcome)
{
    size_t place = find(search, setting);
    if (place == search->count) {
        search->tried[search->count++] = (cli_tried){setting, outcome, 1};
        return;
    }
    cli_tried *tried = &search->tried[place];
    tried->runs++;
    if (outcome.steady)
        tried->outcome.rate += (outcome.rate - tried->outcome.rate) / tried->runs;
    if (outcome.peak_memory > tried->outcome.peak_memory)
        tried->outcome.peak_memory = outcome.peak_memory;
}

bool cli_setting_needs_more_memory(const cli_space *space, cli_setting setting)
{
    cli_setting wider = moved(setting, (move){1, 2, 1});
    return chunks_mixed(space, wider) > chunks_mixed(space, setting) &&
           setting.preload_nchunks < CLI_ENOUGH_CHUNKS &&
           cli_setting_memory(space, wider) > space->memory;
}
