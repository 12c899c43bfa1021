/* Tells whether an input is as it was. */
#include "base/random.h"
#include "shuffle/inputs/inputs.h"
#include "store/disk.h"
#include "store/remote.h"

static annfeed_status measure_remote_file(const af_input *input, uint64_t *version,
                                          annfeed_error *error)
{
    af_object file;
    AF_TRY(af_in_context(af_remote_find_file(input->given.store, &file, error), error, "%s",
                         input->given.path));
    *version = file.version;
    return ANNFEED_OK;
}

static annfeed_status measure_dataset(const af_input *input, const char *name,
                                      af_input_version *version, annfeed_error *error)
{
    af_disk_usage usage;
    bool can_tell = true;
    const af_tree *tree = input->file->tree;
    bool is_archive = tree && tree->root && tree->root->store->is_archive;
    if (input->given.store && tree && !tree->root)
        AF_TRY(measure_remote_file(input, &usage.version, error));
    else if (input->given.store)
        AF_TRY(af_in_context(
            af_remote_survey(input->given.store, name, &can_tell, &usage.version, error), error,
            "%s", input->given.path));
    else
        AF_TRY(af_disk_measure(input->real_path, is_archive ? "" : name, &usage, error));
    version->number = af_random(version->number, usage.version);
    version->is_unknown |= !can_tell;
    return ANNFEED_OK;
}

/* Dataset by dataset, since the folder of a collection also holds the work in progress. */
annfeed_status af_input_measure(const af_input *input, af_input_version *version,
                                annfeed_error *error)
{
    *version = (af_input_version){0};
    for (size_t i = 0; i < input->file->names.count; i++)
        AF_TRY(measure_dataset(input, input->file->names.items[i], version, error));
    return ANNFEED_OK;
}

static annfeed_status check_unchanged(void *inputs, int64_t number, af_thread_tools *tools,
                                      annfeed_error *error)
{
    (void)tools;
    const af_input *input = (const af_input *)inputs + number;
    af_input_version version = input->version;
    if (!input->given.stream)
        AF_TRY(af_input_measure(input, &version, error));
    if (version.number == input->version.number)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_CHANGED,
                   "%s: it changed while it was being shuffled; run the command again",
                   input->given.label);
}

annfeed_status af_inputs_check_unchanged(const af_inputs *inputs, size_t count,
                                         af_parallel *parallel, annfeed_error *error)
{
    return af_parallel_run_ordered(parallel, (int64_t)count, check_unchanged, inputs->items, error);
}

const af_input *af_inputs_naming_others(const af_inputs *inputs)
{
    for (const af_input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        const annfeed_file *file = input->file;
        for (size_t part = 0; part < input->part_count; part++) {
            if ((file->tree ? file->tree : file->datasets[part].tree)->names_other_files)
                return input;
        }
    }
    return NULL;
}

bool af_inputs_have_versions(const af_inputs *inputs)
{
    for (size_t i = 0; i < inputs->count; i++) {
        if (inputs->items[i].version.is_unknown)
            return false;
    }
    return !af_inputs_naming_others(inputs);
}
