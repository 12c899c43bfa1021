#include "shuffle/inputs/input_files.h"

#include <errno.h>

#include "store/remote.h"

/* Of the budget, for each thread: several times the open file, gene names and sample it holds. */
#define OPENER_BYTES (64 * AF_MIB)

typedef struct {
    const annfeed_shuffle_input *given;
    const annfeed_shuffle_options *options;
    af_inputs *inputs;
} opening;

int af_input_openers(const annfeed_shuffle_input *given, size_t count,
                     const annfeed_shuffle_options *options)
{
    int useful = 1;
    for (size_t i = 0; i < count; i++)
        useful = (int)af_max(useful, annfeed_useful_openers(given[i].path, given[i].store != NULL));
    size_t afforded = af_min_size(options->memory / OPENER_BYTES, (size_t)options->threads);
    return af_opening_threads(count, (int)afforded, useful);
}

static annfeed_status open_input(const opening *work, annfeed_shuffle_input given, af_input *input,
                                 annfeed_error *error)
{
    given.path = given.store ? given.store->name : given.path;
    given.label = given.label ? given.label : given.path;
    input->given = given;
    AF_TRY(af_file_open(given.store, given.path, work->options->allow_files, &input->file, error));
    af_tree *tree = input->file->tree;
    if (tree && given.label != given.path) {
        free(tree->label);
        AF_TRY(AF_KEEP(tree->label, af_copy_string(given.label), error));
    }
    input->real_path = given.store ? af_copy_string(given.path) : realpath(given.path, NULL);
    if (!input->real_path)
        return af_fail_system(error, errno, "%s: cannot resolve the path", given.path);
    const af_input *base = work->inputs->has_base ? work->inputs->items : NULL;
    if (base && input != base && af_lies_in(input->real_path, base->real_path))
        return af_fail(error, ANNFEED_ERROR_REFUSED,
                       "%s: it is part of the output, whose rows would be doubled; to shuffle a "
                       "collection again, give another output",
                       given.path);
    return af_input_measure(input, &input->version, error);
}

static annfeed_status open_new_input(void *context, int64_t number, af_thread_tools *tools,
                                     annfeed_error *error)
{
    (void)tools;
    const opening *work = context;
    af_input *input = &work->inputs->items[work->inputs->has_base + number];
    return work->given[number].stream ? ANNFEED_OK
                                      : open_input(work, work->given[number], input, error);
}

annfeed_status af_open_input_files(const annfeed_shuffle_input *given, size_t count,
                                   const annfeed_shuffle_input *base,
                                   const annfeed_shuffle_options *options, af_parallel *parallel,
                                   af_inputs *inputs, annfeed_error *error)
{
    opening work = {given, options, inputs};
    if (base)
        AF_TRY(open_input(&work, *base, inputs->items, error));
    return af_parallel_run_ordered(parallel, (int64_t)count, open_new_input, &work, error);
}
