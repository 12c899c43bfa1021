/* Loader: the buffers and statistics that epochs share. Its owner is its source. */
#include "core.h"

static void release(void *loader)
{
    annfeed_loader_free(loader);
}

static PyObject *loader_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)type, (void)keywords;
    PyObject *source;
    int threads, canonical;
    if (!PyArg_ParseTuple(args, "O!ip", core_types[CORE_SOURCE], &source, &threads, &canonical))
        return NULL;
    annfeed_loader_options options = {.threads = threads, .canonical = canonical};
    annfeed_loader *loader;
    annfeed_error error;
    CORE_UNLOCKED(annfeed_loader_create(core_pointer(source), &options, &loader, &error));
    return loader ? core_handle_new(CORE_LOADER, loader, release, source) : core_raise(&error);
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
