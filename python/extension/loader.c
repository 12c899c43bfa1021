/* Loader: the buffers and statistics that epochs share. Its owner is the tuple of its sources,
 * that of X first. */
#include "core.h"

#include <string.h>

static void release(void *loader)
{
    annfeed_loader_free(loader);
}

static bool parse_float_type(const char *name, annfeed_dtype *dtype)
{
    if (name && strcmp(name, annfeed_dtype_name(ANNFEED_BFLOAT16)) == 0)
        *dtype = ANNFEED_BFLOAT16;
    return !name || *dtype == ANNFEED_BFLOAT16 || core_dtype_parse(name, dtype);
}

static PyObject *loader_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"",      "",      "",          "normalize_total", "log1p",
                            "dtype", "dense", "direct_io", "array_names",     NULL};
    (void)type;
    PyObject *sources, *array_names = Py_None;
    const char *dtype = NULL;
    int canonical, log1p = 0, dense = 0, direct_io = 0;
    annfeed_loader_options options = {0};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!ip|$dpzppO", names, &PyTuple_Type, &sources,
                                     &options.threads, &canonical, &options.normalize_total, &log1p,
                                     &dtype, &dense, &direct_io, &array_names) ||
        !parse_float_type(dtype, &options.dtype))
        return NULL;
    options.canonical = canonical;
    options.log1p = log1p;
    options.dense = dense;
    options.direct_io = direct_io;
    options.array_count = (size_t)PyTuple_Size(sources) - 1;
    annfeed_selection named;
    annfeed_source **handles = NULL;
    PyObject *self = NULL;
    if (core_selection_parse(array_names, &named) &&
        (handles = (annfeed_source **)core_pointers(sources, CORE_SOURCE))) {
        options.arrays = handles + 1;
        options.array_names = named.count == options.array_count ? named.names : NULL;
        annfeed_loader *loader;
        annfeed_error error;
        CORE_UNLOCKED(annfeed_loader_create(handles[0], &options, &loader, &error));
        self = loader ? core_handle_new(CORE_LOADER, loader, release, sources) : core_raise(&error);
    }
    PyMem_Free((void *)handles);
    core_selection_free(&named);
    return self;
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
    return Py_BuildValue("{sLsLsLsdsdsdsiss}", "rows", (long long)totals.rows, "batches",
                         (long long)totals.batches, "bytes_read", (long long)totals.bytes_read,
                         "wait_seconds", totals.wait_seconds, "read_seconds", totals.read_seconds,
                         "decode_seconds", totals.decode_seconds, "threads", totals.threads,
                         "limited_by", totals.limited_by);
}

static PyMethodDef methods[] = {
    {"outputs", outputs, METH_NOARGS, NULL},
    {"stats", stats, METH_NOARGS, NULL},
    {0},
};

PyType_Spec core_loader_spec = CORE_CLASS("Loader", loader_new, methods);
