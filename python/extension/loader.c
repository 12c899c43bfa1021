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
    static char *names[] = {"",      "",          "",  "normalize_total", "log1p", "dtype",
                            "dense", "direct_io", NULL};
    (void)type;
    PyObject *sources;
    const char *dtype = NULL;
    int canonical, log1p = 0, dense = 0, direct_io = 0;
    annfeed_loader_options options = {0};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!ip|$dpzpp", names, &PyTuple_Type, &sources,
                                     &options.threads, &canonical, &options.normalize_total, &log1p,
                                     &dtype, &dense, &direct_io) ||
        !parse_float_type(dtype, &options.dtype))
        return NULL;
    annfeed_source **handles = (annfeed_source **)core_pointers(sources, CORE_SOURCE);
    if (!handles)
        return NULL;
    options.canonical = canonical;
    options.log1p = log1p;
    options.dense = dense;
    options.direct_io = direct_io;
    options.arrays = handles + 1;
    options.array_count = (size_t)PyTuple_Size(sources) - 1;
    annfeed_loader *loader;
    annfeed_error error;
    CORE_UNLOCKED(annfeed_loader_create(handles[0], &options, &loader, &error));
    PyMem_Free((void *)handles);
    return loader ? core_handle_new(CORE_LOADER, loader, release, sources) : core_raise(&error);
}

static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(args))
{
    annfeed_matrix matrix = annfeed_loader_matrix(core_pointer(self));
    return core_description(&matrix);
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
    {"describe", describe, METH_NOARGS, NULL},
    {"stats", stats, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, CORE_SLOT(loader_new)},
    {Py_tp_dealloc, CORE_SLOT(core_handle_dealloc)},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec core_loader_spec = {"annfeed._core.Loader", sizeof(core_handle), 0, 0, slots};
