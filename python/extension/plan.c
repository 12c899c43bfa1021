/* Plan: the rows of one epoch. */
#include "core.h"

static PyObject *plan_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"population",  "batch_size", "chunk_size",  "preload_nchunks",
                            "shuffle",     "drop_last",  "replacement", "one_class_per_batch",
                            "num_samples", "seed",       "epoch",       NULL};
    (void)type;
    PyObject *population;
    annfeed_plan_options options = {0};
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O!lllO&O&O&O&lkk", names, core_population_class.type, &population,
            &options.batch_size, &options.chunk_size, &options.preload_nchunks, core_flag_parse,
            &options.shuffle, core_flag_parse, &options.drop_last, core_flag_parse,
            &options.replacement, core_flag_parse, &options.one_class_per_batch,
            &options.num_samples, &options.seed, &options.epoch))
        return NULL;
    options.population = core_pointer(population);
    annfeed_plan *plan;
    bool made = CORE_CALL(annfeed_plan_create, &options, &plan);
    return made ? core_handle_new(&core_plan_class, plan, NULL) : NULL;
}

typedef annfeed_status narrowing(const annfeed_plan *, annfeed_deal, int64_t, annfeed_plan **,
                                 annfeed_error *);

static PyObject *narrow(PyObject *self, PyObject *args, narrowing *function)
{
    int64_t count, number;
    int equal;
    annfeed_plan *plan;
    if (!PyArg_ParseTuple(args, "lpl", &count, &equal, &number) ||
        !CORE_CALL(function, core_pointer(self), (annfeed_deal){count, equal}, number, &plan))
        return NULL;
    return core_handle_new(&core_plan_class, plan, NULL);
}

static PyObject *share(PyObject *self, PyObject *args)
{
    return narrow(self, args, annfeed_plan_share);
}

static PyObject *rest(PyObject *self, PyObject *args)
{
    return narrow(self, args, annfeed_plan_rest);
}

static PyObject *batch_count(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromLongLong(annfeed_plan_batch_count(core_pointer(self)));
}

static PyObject *window_count(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromLongLong(annfeed_plan_window_count(core_pointer(self)));
}

static PyObject *window_capacity(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromLongLong(annfeed_plan_window_capacity(core_pointer(self)));
}

static PyObject *window_rows(PyObject *self, PyObject *args)
{
    const annfeed_plan *plan = core_pointer(self);
    long long window;
    if (!PyArg_ParseTuple(args, "L", &window))
        return NULL;
    if (window < 0 || window >= annfeed_plan_window_count(plan))
        return PyErr_Format(PyExc_IndexError, "the plan has no window %lld", window);
    int64_t *rows = PyMem_Calloc((size_t)annfeed_plan_window_capacity(plan), sizeof *rows);
    if (!rows)
        return PyErr_NoMemory();
    int64_t count = annfeed_plan_window_rows(plan, window, rows);
    PyObject *result = PyByteArray_FromStringAndSize((char *)rows, count * (int64_t)sizeof *rows);
    PyMem_Free(rows);
    return result;
}

static PyObject *shuffled_places(PyObject *Py_UNUSED(type), PyObject *args)
{
    unsigned long long seed;
    Py_buffer places;
    if (!PyArg_ParseTuple(args, "Kw*", &seed, &places))
        return NULL;
    int64_t rows = places.len / (Py_ssize_t)sizeof(int64_t);
    CORE_UNLOCKED(annfeed_shuffled_places(seed, rows, places.buf));
    PyBuffer_Release(&places);
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"shuffled_places", shuffled_places, METH_VARARGS | METH_STATIC, NULL},
    {"share", share, METH_VARARGS, NULL},
    {"rest", rest, METH_VARARGS, NULL},
    {"batch_count", batch_count, METH_NOARGS, NULL},
    {"window_capacity", window_capacity, METH_NOARGS, NULL},
    {"window_count", window_count, METH_NOARGS, NULL},
    {"window_rows", window_rows, METH_VARARGS, NULL},
    {0},
};

CORE_CLASS(plan, "Plan", annfeed_plan_free, plan_new, methods);
