#include "shuffle/plan/settings.h"

#include <math.h>

#include "array/json.h"
#include "array/zarr/document.h"
#include "base/option_names.h"
#include "base/pool.h"
#include "base/system.h"

#define DEFAULT_MEMORY (4 * (uint64_t)AF_GIB)
#define MIN_MEMORY (64 * AF_KIB)
#define DEFAULT_CHUNK_BYTES (768 * AF_KIB)
#define DEFAULT_DATASET_BYTES (20 * (uint64_t)AF_GIB)

enum {
    DEFAULT_CHUNK_ROWS = 64,
    SPILL_VERSION = 3
};

static annfeed_status check(const annfeed_shuffle_options *options, annfeed_error *error)
{
    if (options->chunk_rows < 0 || options->shard_rows < 0 || options->dataset_rows < 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "the rows in a chunk, shard or dataset must be positive");
    if (options->threads < 0 || options->threads > AF_MAX_THREADS)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "threads must be between 1 and %d",
                       AF_MAX_THREADS);
    if (options->memory > 0 && options->memory < MIN_MEMORY)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "a memory budget of %zu bytes is too small; give one with a unit, as in 4GB",
                       (size_t)options->memory);
    if (options->min_genes < 0 || !(options->min_counts >= 0))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "%s must not be negative",
                       af_option_name(AF_OPTION_THRESHOLDS));
    if (options->runner.start && !options->runner.wait)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "a task runner needs both its functions");
    if ((unsigned)options->merge > ANNFEED_MERGE_ONLY)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "unknown way to merge var");
    if ((unsigned)options->gene_order > ANNFEED_GENE_ORDER_FREQUENCY)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "unknown order of genes");
    if ((unsigned)options->repeated_genes > ANNFEED_REPEATED_GENES_UNIQUE)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "unknown way to treat repeated genes");
    annfeed_dtype dtype;
    if (options->dtype &&
        !(af_dtype_parse(options->dtype, &dtype) && strchr("iuf", af_dtype_kind(dtype))))
        return af_fail(
            error, ANNFEED_ERROR_ARGUMENT,
            "%s takes a type of integers or floats, such as float32 or uint16, not \"%s\"",
            af_option_name(AF_OPTION_DTYPE), options->dtype);
    if ((unsigned)options->encoding > ANNFEED_ENCODING_PACKED)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "unknown encoding");
    if (options->encoding == ANNFEED_ENCODING_PACKED && options->compressors)
        return af_fail(
            error, ANNFEED_ERROR_ARGUMENT,
            "the packed encoding takes the place of a compressor; give only one of them");
    return ANNFEED_OK;
}

static uint64_t given_or(uint64_t value, uint64_t fallback)
{
    return value ? value : fallback;
}

annfeed_status af_settle_options(const annfeed_shuffle_input *inputs, size_t count,
                                 const annfeed_shuffle_options *given, af_shuffle_job *job,
                                 annfeed_error *error)
{
    annfeed_shuffle_options *options = &job->options;
    *options = given ? *given : (annfeed_shuffle_options){0};
    if (count == 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "there is no input to shuffle");
    AF_TRY(check(options, error));
    uint64_t limit = annfeed_memory_limit();
    if (options->memory > limit)
        af_notify(&options->observer, true,
                  "the memory budget is lowered to the %.0f MB that this process may use",
                  (double)limit / 1e6);
    options->memory =
        af_min_size(given_or(options->memory, af_min_size(DEFAULT_MEMORY, limit / 2)), limit);
    options->dataset_bytes = given_or(options->dataset_bytes, DEFAULT_DATASET_BYTES);
    options->dataset_rows = af_min(options->dataset_rows, INT64_MAX / 2);
    int least = options->store ? AF_REMOTE_THREADS : 1;
    for (size_t i = 0; i < count; i++)
        least = inputs[i].store ? AF_REMOTE_THREADS : least;
    job->chooses_threads = options->threads == 0;
    if (job->chooses_threads)
        options->threads = (int)af_min(af_max(annfeed_default_threads(), least), AF_MAX_THREADS);
    job->encoding = (af_encoding){{AF_BLOSC_LZ4, AF_CRC32C}, 2};
    return options->compressors
               ? af_zarr_parse_encoding(options->compressors, &job->encoding, error)
               : ANNFEED_OK;
}

static annfeed_status settle_encoding(af_shuffle_job *job, json_object *base_entry,
                                      const char *output, annfeed_error *error)
{
    annfeed_shuffle_options *options = &job->options;
    if (options->encoding == ANNFEED_ENCODING_DEFAULT)
        options->encoding = af_recorded_encoding(base_entry);
    if (options->encoding == ANNFEED_ENCODING_PACKED) {
        job->encoding = AF_PACKED_ENCODING;
        if (!options->compressors)
            return ANNFEED_OK;
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: the collection is packed, which takes the place of a compressor; leave "
                       "the compressor out, or ask for the portable encoding to convert it",
                       output);
    }
    json_object *compressors = af_json_member(job->base_layout, AF_LAYOUT_COMPRESSORS);
    if (options->compressors || !compressors)
        return ANNFEED_OK;
    AF_TRY(AF_KEEP(options->compressors, json_object_to_json_string(compressors), error));
    return af_in_context(af_zarr_parse_encoding(options->compressors, &job->encoding, error), error,
                         "%s: its compressor cannot be kept, so give another as zarr_compressor",
                         output);
}

static int64_t base_count(const af_shuffle_job *job, const char *name)
{
    return af_max(af_recorded_count(job->base_layout, name), 0);
}

annfeed_status af_settle_layout(af_shuffle_job *job, json_object *base_entry, const char *output,
                                annfeed_error *error)
{
    annfeed_shuffle_options *options = &job->options;
    json_object *columns = af_json_member(job->base_layout, AF_RECORD_GROUPBY);
    if (!options->groupby.only) {
        AF_TRY(af_json_add_texts(columns, &job->base_groupby, error));
        options->groupby = af_only(&job->base_groupby);
    }
    options->groupby.only = options->groupby.count > 0;
    if (!options->chunk_rows)
        options->chunk_rows = base_count(job, AF_LAYOUT_CHUNK_ROWS);
    if (!options->shard_rows && !options->shard_bytes) {
        options->shard_rows = base_count(job, AF_LAYOUT_SHARD_ROWS);
        options->shard_bytes = (uint64_t)base_count(job, AF_LAYOUT_SHARD_BYTES);
    }
    options->shard_bytes = given_or(options->shard_bytes, AF_DEFAULT_SHARD_BYTES);
    return settle_encoding(job, base_entry, output, error);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return text ? af_hash(hash, af_text_bytes(text)) : af_mix(hash);
}

static uint64_t hash_selection(uint64_t hash, annfeed_selection selection)
{
    for (size_t i = 0; selection.only && i < selection.count; i++)
        hash = hash_text(hash, selection.names[i]);
    return af_random(hash, selection.only);
}

/* The rules for rows count by their result. */
static uint64_t hash_choices(uint64_t hash, const af_shuffle_job *job)
{
    if (job->inputs.kept.dropped)
        hash = af_hash(hash, af_kept_rows_bytes(&job->inputs.kept));
    annfeed_renames renames = job->options.rename_obs;
    for (size_t i = 0; i < renames.count; i++)
        hash = hash_text(hash_text(hash, renames.items[i].from), renames.items[i].to);
    for (size_t input = 0; input < job->inputs.count; input++) {
        annfeed_constants constants = job->inputs.items[input].given.assign;
        for (size_t i = 0; i < constants.count; i++) {
            const annfeed_values *value = &constants.items[i].value;
            hash = hash_text(af_random(hash, input), constants.items[i].column);
            if (value->length > 0)
                hash = af_hash(af_random(hash, value->dtype), af_all_bytes(value));
        }
    }
    return hash;
}

uint64_t af_job_fingerprint(const af_shuffle_job *job)
{
    const annfeed_shuffle_options *options = &job->options;
    const uint64_t numbers[] = {
        SPILL_VERSION,
        options->seed,
        options->keep_order,
        options->merge,
        options->repeated_genes,
        options->add_new_genes,
        options->encoding,
        options->memory,
        options->shard_bytes,
        (uint64_t)options->chunk_rows,
        (uint64_t)options->shard_rows,
        (uint64_t)job->order.dataset_rows,
        (uint64_t)job->order.bucket_rows,
        (uint64_t)job->budget.segment_count,
    };
    uint64_t hash = af_hash(0, (af_bytes){(const uint8_t *)numbers, sizeof numbers});
    hash = hash_text(hash_text(hash, ANNFEED_VERSION), options->compressors);
    hash = hash_text(hash, options->dtype);
    hash = hash_selection(hash_selection(hash_selection(hash, options->groupby), options->obs),
                          options->arrays);
    hash = hash_choices(hash, job);
    annfeed_values genes = af_values_view(&job->join.main.genes->names);
    for (int64_t i = 0; i < genes.length; i++)
        hash = af_hash(hash, af_item(&genes, i));
    for (const af_input *input = job->inputs.items; input < job->inputs.items + job->inputs.count;
         input++) {
        hash = hash_text(af_random(hash, input->version.number), input->real_path);
        hash = hash_text(hash, input->given.x ? input->given.x : "X");
        hash = hash_text(hash, input->given.var_names);
        if (!job->inputs.has_base || input != job->inputs.items)
            hash = hash_text(hash, input->given.label);
    }
    return hash;
}

int64_t af_chunk_rows(const annfeed_shuffle_options *options, double row_bytes)
{
    if (options->chunk_rows)
        return options->chunk_rows;
    return (int64_t)fmax(1, fmin(DEFAULT_CHUNK_ROWS, DEFAULT_CHUNK_BYTES / fmax(row_bytes, 1)));
}
