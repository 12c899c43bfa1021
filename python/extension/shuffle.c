/* shuffle and ShuffleWorker: the preshuffler. */
#include "core.h"

/* In the order of annfeed_merge. */
static const char *const MERGES[] = {"none", "same", "unique", "first", "only", NULL};

/* In the order of annfeed_gene_order. */
static const char *const GENE_ORDERS[] = {"default", "frequency", NULL};

/* In the order of annfeed_repeated_genes. */
static const char *const REPEATED_GENES[] = {"default", "sum", "first", "unique", NULL};

/* In the order of annfeed_encoding. */
static const char *const ENCODINGS[] = {"default", "portable", "packed", NULL};

typedef struct {
    annfeed_shuffle_input *inputs;
    core_stream *streams; /* one for each input */
    size_t count;
    core_place output;
    annfeed_shuffle_options options;
    annfeed_values genes;
    annfeed_shuffle_worker *worker;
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
    call->streams = call->inputs ? core_allocate(count, sizeof *call->streams) : NULL;
    if (!call->streams)
        return false;
    call->count = (size_t)count;
    for (Py_ssize_t index = 0; index < count; index++) {
        annfeed_shuffle_input *input = &call->inputs[index];
        PyObject *source;
        core_place place = {0};
        if (!PyArg_ParseTuple(PyTuple_GetItem(inputs, index), "OsO&", &source, &input->x,
                              parse_optional_bytes, &input->label))
            return false;
        core_stream *stream = &call->streams[index];
        input->stream = PyTuple_Check(source) ? &stream->stream : NULL;
        if (input->stream ? !core_stream_parse(source, index ? stream - 1 : NULL, stream)
                          : !core_place_parse(source, &place))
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

/* A column or None for each input; then the way to treat repeats, the type, and whether to add. */
static int parse_harmonising(PyObject *choices, void *context)
{
    request *call = context;
    PyObject *columns;
    const char *way_name;
    if (!PyArg_ParseTuple(choices, "O!szO&", &PyTuple_Type, &columns, &way_name,
                          &call->options.dtype, core_flag_parse, &call->options.add_new_genes))
        return false;
    for (size_t i = 0; i < call->count; i++) {
        PyObject *column = PyTuple_GetItem(columns, (Py_ssize_t)i);
        if (!column || !PyArg_Parse(column, "z", &call->inputs[i].var_names))
            return false;
    }
    int way = core_choice(way_name, REPEATED_GENES);
    call->options.repeated_genes = (annfeed_repeated_genes)way;
    return way >= 0;
}

static int parse_choosing(PyObject *rules, void *context)
{
    annfeed_shuffle_options *options = context;
    return PyArg_ParseTuple(rules, "O&ld", core_filter_parse, &options->filter, &options->min_genes,
                            &options->min_counts);
}

static bool parse_constants(PyObject *given, annfeed_constants *constants)
{
    Py_ssize_t count = given ? PyTuple_Size(given) : -1;
    annfeed_constant *items = count < 0 ? NULL : core_allocate(count, sizeof *items);
    *constants = (annfeed_constants){items, items ? (size_t)count : 0};
    for (Py_ssize_t i = 0; items && i < count; i++) {
        PyObject *value;
        if (!PyArg_Parse(PyTuple_GetItem(given, i), "(sO)", &items[i].column, &value) ||
            !core_values_parse(value, &items[i].value))
            return false;
    }
    return items != NULL;
}

static void free_constants(annfeed_constants constants)
{
    for (size_t i = 0; i < constants.count; i++)
        core_strings_free(constants.items[i].value);
    PyMem_Free((void *)constants.items);
}

/* The renames, and each input's constants. */
static int parse_obs_changes(PyObject *changes, void *context)
{
    request *call = context;
    PyObject *pairs, *constants;
    if (!PyArg_ParseTuple(changes, "O!O!", &PyTuple_Type, &pairs, &PyTuple_Type, &constants))
        return false;
    Py_ssize_t count = PyTuple_Size(pairs);
    annfeed_rename *renames = core_allocate(count, sizeof *renames);
    call->options.rename_obs = (annfeed_renames){renames, (size_t)count};
    bool parsed = renames != NULL;
    for (Py_ssize_t i = 0; parsed && i < count; i++)
        parsed = PyArg_Parse(PyTuple_GetItem(pairs, i), "(ss)", &renames[i].from, &renames[i].to);
    for (size_t i = 0; parsed && i < call->count; i++)
        parsed =
            parse_constants(PyTuple_GetItem(constants, (Py_ssize_t)i), &call->inputs[i].assign);
    return parsed;
}

static bool parse_settings(PyObject *keywords, request *call)
{
    static char *names[] = {
        "harmonising",   "keep_order",  "seed",       "groupby",    "genes",       "obs",
        "arrays",        "merge",       "chunk_rows", "shard_rows", "shard_bytes", "dataset_rows",
        "dataset_bytes", "compressors", "encoding",   "memory",     "threads",     "tmp_dir",
        "allow_repeats", "allow_files", "gene_order", "choosing",   "obs_changes", NULL};
    annfeed_shuffle_options *options = &call->options;
    const char *merge_name, *encoding_name, *order_name;
    PyObject *none = PyTuple_New(0);
    bool parsed =
        none &&
        PyArg_ParseTupleAndKeywords(
            none, keywords, "O&O&O&O&O&O&O&sllklkzskiO&O&O&sO&O&", names, parse_harmonising, call,
            core_flag_parse, &options->keep_order, parse_seed, options, core_selection_parse,
            &options->groupby, core_strings_parse, &call->genes, core_selection_parse,
            &options->obs, core_selection_parse, &options->arrays, &merge_name,
            &options->chunk_rows, &options->shard_rows, &options->shard_bytes,
            &options->dataset_rows, &options->dataset_bytes, &options->compressors, &encoding_name,
            &options->memory, &options->threads, parse_optional_bytes, &options->tmp_dir,
            core_flag_parse, &options->allow_repeats, core_folders_parse, &options->allow_files,
            &order_name, parse_choosing, options, parse_obs_changes, call);
    Py_XDECREF(none);
    if (!parsed)
        return false;
    int merge = core_choice(merge_name, MERGES);
    int encoding = merge < 0 ? -1 : core_choice(encoding_name, ENCODINGS);
    int order = encoding < 0 ? -1 : core_choice(order_name, GENE_ORDERS);
    if (order < 0)
        return false;
    options->append = true;
    options->store = call->output.store;
    options->genes = call->genes.offsets ? &call->genes : NULL;
    options->merge = (annfeed_merge)merge;
    options->encoding = (annfeed_encoding)encoding;
    options->gene_order = (annfeed_gene_order)order;
    return true;
}

static PyObject *describe_dropped(const void *list, size_t index)
{
    const annfeed_dropped_rows *entry = (const annfeed_dropped_rows *)list + index;
    return Py_BuildValue("NNl", core_text_or_none(entry->input), core_text_or_none(entry->rule),
                         entry->rows);
}

static PyObject *run(const request *call)
{
    annfeed_shuffle_summary summary;
    if (!CORE_CALL_UNLOCKED(annfeed_shuffle, call->inputs, call->count, call->output.path,
                            &call->options, &summary))
        return NULL;
    PyObject *dropped = PyErr_Occurred()
                            ? NULL
                            : core_list(summary.dropped_count, describe_dropped, summary.dropped);
    annfeed_shuffle_summary_free(&summary);
    return Py_BuildValue("{sl sl sl sl sl sk sk sO sN}", "rows", summary.rows, "added_rows",
                         summary.added_rows, "genes", summary.genes, "datasets", summary.datasets,
                         "renamed_rows", summary.renamed_rows, "bytes", summary.bytes, "seed",
                         summary.seed, "resumed", summary.resumed ? Py_True : Py_False, "dropped",
                         dropped);
}

static void free_request(void *pointer)
{
    request *call = pointer;
    CORE_UNLOCKED(annfeed_shuffle_worker_free(call->worker));
    for (size_t i = 0; i < call->count; i++)
        core_stream_free(&call->streams[i]);
    for (size_t i = 0; i < call->count; i++)
        free_constants(call->inputs[i].assign);
    core_filter_free(call->options.filter);
    PyMem_Free((void *)call->options.rename_obs.items);
    PyMem_Free(call->streams);
    PyMem_Free(call->inputs);
    core_strings_free(call->genes);
    core_selection_free(call->options.groupby);
    core_selection_free(call->options.obs);
    core_selection_free(call->options.arrays);
    core_folders_free(call->options.allow_files);
    PyMem_Free(call);
}

PyObject *core_shuffle(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    request *call = core_allocate(1, sizeof *call);
    if (!call)
        return NULL;
    core_listener listener;
    PyObject *runner, *result = NULL;
    if (PyArg_ParseTuple(args, "O&O&OO!O", parse_inputs, call, core_place_parse, &call->output,
                         &listener.progress, &PyList_Type, &listener.notices, &runner) &&
        parse_settings(keywords, call)) {
        call->options.observer = core_observer(&listener);
        call->options.runner = core_runner(runner);
        result = run(call);
    }
    free_request(call);
    return result;
}

static bool open_worker(PyObject *args, PyObject *keywords, request *call)
{
    const char *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O&O&y#", parse_inputs, call, core_place_parse, &call->output,
                          &bytes, &size) ||
        !parse_settings(keywords, call))
        return false;
    annfeed_ticket ticket = {bytes, (size_t)size};
    return CORE_CALL_UNLOCKED(annfeed_shuffle_worker_open, call->inputs, call->count,
                              call->output.path, &call->options, ticket, &call->worker) &&
           !PyErr_Occurred();
}

static PyObject *worker_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)type;
    /* The worker borrows texts and stores from the arguments. */
    PyObject *owner = Py_BuildValue("ON", args, keywords ? PyDict_Copy(keywords) : PyDict_New());
    request *call = owner ? core_allocate(1, sizeof *call) : NULL;
    PyObject *self = call ? core_handle_new(&core_worker_class, call, owner) : NULL;
    Py_XDECREF(owner);
    if (self && !open_worker(args, keywords, call))
        Py_CLEAR(self);
    return self;
}

static PyObject *worker_run(PyObject *self, PyObject *args)
{
    const request *call = core_pointer(self);
    long long task;
    if (!PyArg_ParseTuple(args, "L", &task))
        return NULL;
    annfeed_error error;
    annfeed_status status;
    CORE_UNLOCKED(status = annfeed_shuffle_worker_run(call->worker, task, &error));
    if (PyErr_Occurred())
        return NULL;
    return Py_BuildValue("Liy", task, (int)status, status == ANNFEED_OK ? "" : error.message);
}

static PyMethodDef methods[] = {
    {"run", worker_run, METH_VARARGS, NULL},
    {0},
};

CORE_CLASS(worker, "ShuffleWorker", free_request, worker_new, methods);
