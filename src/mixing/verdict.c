/* docs/reference/mixing.md has the measurements behind these numbers. */
#include "annfeed/mixing.h"
#include "base/arithmetic.h"

enum {
    /* Chunks in a window for each class. */
    TOO_FEW_CHUNKS = 5,
    ADVISED_CHUNKS = 12,
    /* Rows of one class in a chunk: long runs cost accuracy even in a window that has many. */
    TOO_LONG = 256,
    ADVISED_CHUNK_SIZE = 64,
};

/* By Chao's estimate, from the classes that begin one probe or two. */
static int64_t count_classes(const annfeed_probe *probes, size_t count)
{
    int64_t met = 0, once = 0, twice = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t times = 0, before = 0;
        for (size_t other = 0; probes[i].length > 0 && other < count; other++) {
            bool same = probes[other].length > 0 && probes[other].labels[0] == probes[i].labels[0];
            times += same;
            before += same && other < i;
        }
        met += times > 0 && before == 0;
        once += times == 1;
        twice += times == 2 && before == 0;
    }
    int64_t classes = met + once * (once - 1) / (2 * twice + 2);
    return classes > 1 ? classes : 0;
}

/* Returns how often a row's class is not that of the row before it. */
static double find_runs(const annfeed_probe *probes, size_t count, annfeed_mixing_verdict *verdict)
{
    int64_t changes = 0, neighbours = 0, runs = 0;
    int32_t last = 0;
    for (const annfeed_probe *probe = probes; probe < probes + count; probe++) {
        int64_t before = changes;
        for (int64_t row = 1; row < probe->length; row++, neighbours++)
            changes += probe->labels[row] != probe->labels[row - 1];
        if (probe->length == ANNFEED_PROBE_ROWS && changes == before) {
            verdict->runs_differ |= runs++ > 0 && probe->labels[0] != last;
            last = probe->labels[0];
        }
    }
    verdict->has_runs = runs >= (int64_t)(count - count / 4) - 2;
    return (double)changes / (double)af_max(neighbours, 1);
}

annfeed_mixing_verdict annfeed_mixing_judge(const annfeed_probe *probes, size_t count,
                                            annfeed_sampling sampling)
{
    annfeed_mixing_verdict verdict = {.classes = count_classes(probes, count)};
    double change_rate = find_runs(probes, count, &verdict);
    double window = (double)sampling.window_rows, chunk = (double)sampling.chunk_size;
    double runs = window / chunk * (1 + (chunk - 1) * change_rate);
    /* A window that holds much of the data is closer to the whole than independent runs are. */
    bool too_few =
        runs / (1 - window / (double)sampling.rows) < TOO_FEW_CHUNKS * (double)verdict.classes;
    verdict.is_badly_mixed = too_few || (verdict.classes > 1 && window / runs >= TOO_LONG);

    int64_t chunks = 1;
    while (chunks < af_min(ADVISED_CHUNKS * verdict.classes, ANNFEED_AMPLE_CHUNKS))
        chunks *= 2;
    int64_t longest = af_min(sampling.chunk_size, ADVISED_CHUNK_SIZE);
    verdict.advised_chunk_size = af_max(af_min(sampling.window_rows / chunks, longest), 1);
    verdict.advised_preload_nchunks =
        af_max(sampling.window_rows / verdict.advised_chunk_size, chunks);
    return verdict;
}
