/* shuffle: the preshuffler. */
#include "core.h"

/* In the order of annfeed_merge. */
static const char *const MERGES[] = {"none", "same", "unique", "first", "only", NULL};

/* In the order of annfeed_encoding. */
static const char *const ENCODINGS[] = {"default", "portable", "packed", NULL};

typedef struct {
    annfeed_shuffle_input *inputs;
    size_t count;
    core_place output;
    annfeed_shuffle_options options;
    annfeed_values genes;
    core_listener listener;
} request;

/* A converter for "O&": bytes, or None for NULL. */
static int parse_optional_bytes(PyObject *value, void *text)
{
    return value == Py_None || PyArg_Parse(value, "y", text);
}

static int parse_inputs(PyObject *inputs, void *context)
{
    request *call = context;
    Py_ssize_t count = PyTuple_Size(inputs);
    call->inputs = count < 0 ? NULL : core_allocate(count, sizeof *call->inputs);
    if (!call->inputs)
        return false;
    call->count = (size_t)count;
    for (Py_ssize_t index = 0; index < count; index++) {
        annfeed_shuffle_input *input = &call->inputs[index];
        core_place place;
        if (!PyArg_ParseTuple(PyTuple_GetItem(inputs, index), "O&sO&", core_place_parse, &place,
                              &input->x, parse_optional_bytes, &input->label))
            return false;
        input->path = place.path;
        input->store = place.store;
    }
    return true;
}

static int parse_seed(PyObject *seed, void *context)
{
    annfeed_shuffle_options *options = context;
    options->has_seed = seed != Py_None;
    options->seed = options->has_seed ? PyLong_AsUnsignedLongLong(seed) : 0;
    return !PyErr_Occurred();
}

static int parse_selection(PyObject *names, void *selection)
{
    return core_selection_parse(names, selection);
}

static int parse_genes(PyObject *names, void *genes)
{
    return core_genes_parse(names, genes);
}

static bool parse(PyObject *args, PyObject *keywords, request *call)
{
    static char *names[] = {"inputs",      "output",      "progress",     "notices",
                            "keep_order",  "seed",        "groupby",      "genes",
                            "obs",         "arrays",      "merge",        "chunk_rows",
                            "shard_rows",  "shard_bytes", "dataset_rows", "dataset_bytes",
                            "compressors", "encoding",    "memory",       "threads",
                            "tmp_dir",     NULL};
    annfeed_shuffle_options *options = &call->options;
    int keep_order;
    const char *merge_name, *encoding_name;
    long long chunk_rows, shard_rows, shard_bytes, dataset_rows, dataset_bytes, memory;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O&O&OO!pO&O&O&O&O&sLLLLLzsLiO&", names, parse_inputs, call,
            core_place_parse, &call->output, &call->listener.progress, &PyList_Type,
            &call->listener.notices, &keep_order, parse_seed, options, parse_selection,
            &options->groupby, parse_genes, &call->genes, parse_selection, &options->obs,
            parse_selection, &options->arrays, &merge_name, &chunk_rows, &shard_rows, &shard_bytes,
            &dataset_rows, &dataset_bytes, &options->compressors, &encoding_name, &memory,
            &options->threads, parse_optional_bytes, &options->tmp_dir))
        return false;
    int merge = core_choice(merge_name, MERGES);
    int encoding = merge < 0 ? -1 : core_choice(encoding_name, ENCODINGS);
    if (encoding < 0)
        return false;
    options->store = call->output.store;
    options->keep_order = keep_order;
    options->genes = call->genes.offsets ? &call->genes : NULL;
    options->merge = (annfeed_merge)merge;
    options->encoding = (annfeed_encoding)encoding;
    options->chunk_rows = chunk_rows;
    options->shard_rows = shard_rows;
    options->shard_bytes = (uint64_t)shard_bytes;
    options->dataset_rows = dataset_rows;
    options->dataset_bytes = (uint64_t)dataset_bytes;
    options->memory = (uint64_t)memory;
    return true;
}

static PyObject *run(const request *call)
{
    annfeed_shuffle_summary summary;
    annfeed_error error;
    annfeed_status status;
    CORE_UNLOCKED(status = annfeed_shuffle(call->inputs, call->count, call->output.path,
                                           &call->options, &summary, &error));
    if (!core_observed_call_succeeded(status, &error))
        return NULL;
    return Py_BuildValue(
        "{sL sL sL sL sL sK sK sO}", "rows", (long long)summary.rows, "added_rows",
        (long long)summary.added_rows, "genes", (long long)summary.genes, "datasets",
        (long long)summary.datasets, "renamed_rows", (long long)summary.renamed_rows, "bytes",
        (unsigned long long)summary.bytes, "seed", (unsigned long long)summary.seed, "resumed",
        summary.resumed ? Py_True : Py_False);
}

PyObject *core_shuffle(PyObject *module, PyObject *args, PyObject *keywords)
{
    (void)module;
    request call = {.options.append = true};
    call.options.observer = core_observer(&call.listener);
    PyObject *result = parse(args, keywords, &call) ? run(&call) : NULL;
    PyMem_Free(call.inputs);
    core_genes_free(&call.genes);
    core_selection_free(&call.options.groupby);
    core_selection_free(&call.options.obs);
    core_selection_free(&call.options.arrays);
    return result;
}
