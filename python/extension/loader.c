/* Loader: the buffers and statistics that epochs share. Its owner is the tuple of its sources,
 * that of X first. */
#include "core.h"

#include <string.h>

static bool parse_float_type(const char *name, annfeed_dtype *dtype)
{
    if (name && strcmp(name, annfeed_dtype_name(ANNFEED_BFLOAT16)) == 0)
        *dtype = ANNFEED_BFLOAT16;
    return !name || *dtype == ANNFEED_BFLOAT16 || core_dtype_parse(name, dtype);
}

static bool parse_images(PyObject *tuple, annfeed_images *images)
{
    Py_ssize_t size = 0;
    bool parsed = PyArg_ParseTuple(tuple, "y#O&llO&O&O&O&", &images->channels, &size,
                                   core_flag_parse, &images->channels_last, &images->crop_height,
                                   &images->crop_width, core_flag_parse, &images->center,
                                   core_flag_parse, &images->flip_horizontal, core_flag_parse,
                                   &images->flip_vertical, core_flag_parse, &images->turn);
    images->channel_count = (size_t)size / sizeof(int64_t);
    return parsed;
}

/* What else it points to belongs to the dict. */
typedef struct {
    annfeed_transforms transforms;
    annfeed_images images;
} held_transforms;

static bool parse_transforms(PyObject *dict, held_transforms *held)
{
    annfeed_transforms *transforms = &held->transforms;
    PyObject *images = NULL;
    static char *names[] = {"normalize_total", "log1p", "dtype",  "dense", "thin", "mean", "std",
                            "missing_value",   "clip",  "images", NULL};
    const char *dtype = NULL;
    Py_ssize_t mean_size = 0, std_size = 0;
    PyObject *none = PyTuple_New(0);
    bool parsed = none &&
                  PyArg_ParseTupleAndKeywords(
                      none, dict, "|$dO&zO&(dd)y#y#ddO!", names, &transforms->normalize_total,
                      core_flag_parse, &transforms->log1p, &dtype, core_flag_parse,
                      &transforms->dense, &transforms->thin, &transforms->thin_up_to,
                      &transforms->mean, &mean_size, &transforms->std, &std_size,
                      &transforms->missing_value, &transforms->clip, &PyTuple_Type, &images) &&
                  (!images || parse_images(images, &held->images)) &&
                  parse_float_type(dtype, &transforms->dtype);
    transforms->scale_count =
        (size_t)(mean_size < std_size ? mean_size : std_size) / sizeof(double);
    transforms->images = images ? &held->images : NULL;
    Py_XDECREF(none);
    return parsed;
}

/* Takes a tuple with a dict for each of the first matrices, or NULL. Free the result with
 * PyMem_Free; the transforms lie behind the pointers to them. */
static const annfeed_transforms **parse_all_transforms(PyObject *dicts, Py_ssize_t count)
{
    const annfeed_transforms **all = (const annfeed_transforms **)PyMem_Calloc(
        (size_t)count, sizeof(const annfeed_transforms *) + sizeof(held_transforms));
    if (!all)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; all && dicts && i < count && i < PyTuple_Size(dicts); i++) {
        held_transforms *held = (held_transforms *)(all + count) + i;
        all[i] = &held->transforms;
        if (!parse_transforms(PyTuple_GetItem(dicts, i), held)) {
            PyMem_Free((void *)all);
            return NULL;
        }
    }
    return all;
}

static PyObject *loader_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"",           "",          "",
                            "transforms", "direct_io", "array_names",
                            "narrow",     "pinned",    "buffered_io",
                            "tokens",     "measured",  NULL};
    (void)type;
    PyObject *sources, *transforms = NULL;
    bool pinned = false;
    annfeed_loader_options options = {0};
    annfeed_tokens tokens = {0};
    annfeed_selection named = {0};
    annfeed_source **handles = NULL;
    annfeed_loader *loader = NULL;
    if (PyArg_ParseTupleAndKeywords(
            args, keywords, "O!iO&|$O!O&O&O&O&O&O&O&", names, &PyTuple_Type, &sources,
            &options.threads, core_flag_parse, &options.canonical, &PyTuple_Type, &transforms,
            core_flag_parse, &options.direct_io, core_selection_parse, &named, core_flag_parse,
            &options.narrow, core_flag_parse, &pinned, core_flag_parse, &options.buffered_io,
            core_tokens_parse, &tokens, core_flag_parse, &options.measured) &&
        (options.transforms = parse_all_transforms(transforms, PyTuple_Size(sources))) &&
        (handles = (annfeed_source **)core_pointers(sources, &core_source_class))) {
        options.arrays = handles + 1;
        options.array_count = (size_t)PyTuple_Size(sources) - 1;
        options.array_names = named.count == options.array_count ? named.names : NULL;
        options.tokens = tokens.length ? &tokens : NULL;
        if (pinned)
            options.pinning = core_gpu_pinning;
        CORE_CALL_UNLOCKED(annfeed_loader_create, handles[0], &options, &loader);
    }
    PyMem_Free((void *)handles);
    PyMem_Free((void *)options.transforms);
    core_selection_free(named);
    return loader ? core_handle_new(&core_loader_class, loader, sources) : NULL;
}

static PyObject *describe_output(const void *loader, size_t index)
{
    const annfeed_output *output = annfeed_loader_output(loader, index);
    return Py_BuildValue("(NN)", core_text_or_none(output->name), core_description(&output->form));
}

static PyObject *outputs(PyObject *self, PyObject *Py_UNUSED(args))
{
    const annfeed_loader *loader = core_pointer(self);
    return core_list(annfeed_loader_output_count(loader), describe_output, loader);
}

static PyObject *stats(PyObject *self, PyObject *Py_UNUSED(args))
{
    annfeed_stats totals = annfeed_loader_stats(core_pointer(self));
    return Py_BuildValue("{slslslsdsdsdsisssN}", "rows", totals.rows, "batches", totals.batches,
                         "bytes_read", totals.bytes_read, "wait_seconds", totals.wait_seconds,
                         "read_seconds", totals.read_seconds, "decode_seconds",
                         totals.decode_seconds, "threads", totals.threads, "limited_by",
                         totals.limited_by, "direct_io", PyBool_FromLong(totals.direct_io));
}

static PyMethodDef methods[] = {
    {"outputs", outputs, METH_NOARGS, NULL},
    {"stats", stats, METH_NOARGS, NULL},
    {0},
};

CORE_CLASS(loader, "Loader", annfeed_loader_free, loader_new, methods);
