/* Plan: the rows of one epoch. */
#include "core.h"

static void release(void *plan)
{
    annfeed_plan_free(plan);
}

static PyObject *wrap(annfeed_status status, annfeed_plan *plan, const annfeed_error *error)
{
    return status == ANNFEED_OK ? core_handle_new(CORE_PLAN, plan, release, NULL)
                                : core_raise(error);
}

static PyObject *plan_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"population",  "batch_size", "chunk_size",  "preload_nchunks",
                            "shuffle",     "drop_last",  "replacement", "one_class_per_batch",
                            "num_samples", "seed",       "epoch",       NULL};
    (void)type;
    PyObject *population;
    long long batch_size, chunk_size, preload_nchunks, num_samples;
    int shuffle, drop_last, replacement, one_class_per_batch;
    unsigned long long seed, epoch;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O!LLLppppLKK", names, core_types[CORE_POPULATION], &population,
            &batch_size, &chunk_size, &preload_nchunks, &shuffle, &drop_last, &replacement,
            &one_class_per_batch, &num_samples, &seed, &epoch))
        return NULL;
    annfeed_plan_options options = {
        .population = core_pointer(population),
        .batch_size = batch_size,
        .chunk_size = chunk_size,
        .preload_nchunks = preload_nchunks,
        .shuffle = shuffle,
        .drop_last = drop_last,
        .replacement = replacement,
        .one_class_per_batch = one_class_per_batch,
        .num_samples = num_samples,
        .seed = seed,
        .epoch = epoch,
    };
    annfeed_plan *plan;
    annfeed_error error;
    annfeed_status status = annfeed_plan_create(&options, &plan, &error);
    return wrap(status, plan, &error);
}

typedef annfeed_status narrowing(const annfeed_plan *, annfeed_deal, int64_t, annfeed_plan **,
                                 annfeed_error *);

static PyObject *narrow(PyObject *self, PyObject *args, narrowing *function)
{
    long long count, number;
    int equal;
    if (!PyArg_ParseTuple(args, "LpL", &count, &equal, &number))
        return NULL;
    annfeed_plan *plan;
    annfeed_error error;
    annfeed_status status =
        function(core_pointer(self), (annfeed_deal){count, equal}, number, &plan, &error);
    return wrap(status, plan, &error);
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
    {"window_count", window_count, METH_NOARGS, NULL},
    {"window_rows", window_rows, METH_VARARGS, NULL},
    {0},
};

PyType_Spec core_plan_spec = CORE_CLASS("Plan", plan_new, methods);
