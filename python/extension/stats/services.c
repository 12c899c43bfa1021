/* What statistics ask of Python: loess, and workers. */
#include "core.h"

#include <string.h>

#define LOESS_MODULE "annfeed._stats.loess"

/* Takes over the answer, which may be NULL. */
static bool copy_answer(PyObject *answer, void *target, size_t size)
{
    Py_buffer view;
    bool is_copied = answer && PyObject_GetBuffer(answer, &view, PyBUF_SIMPLE) == 0;
    if (is_copied) {
        if ((is_copied = (size_t)view.len == size))
            memcpy(target, view.buf, size);
        else
            PyErr_SetString(PyExc_ValueError, "an answer has the wrong size");
        PyBuffer_Release(&view);
    }
    Py_XDECREF(answer);
    return is_copied;
}

static bool is_ready(void *context)
{
    (void)context;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *module = PyImport_ImportModule(LOESS_MODULE);
    Py_XDECREF(module);
    PyGILState_Release(state);
    return module != NULL;
}

static bool fit(void *context, const double *x, const double *y, int64_t count, double span,
                double *fitted)
{
    (void)context;
    PyGILState_STATE state = PyGILState_Ensure();
    Py_ssize_t size = count * (Py_ssize_t)sizeof *x;
    PyObject *module = PyImport_ImportModule(LOESS_MODULE);
    PyObject *answer =
        module ? PyObject_CallMethod(module, "fit", "y#y#d", x, size, y, size, span) : NULL;
    bool is_done = copy_answer(answer, fitted, (size_t)size);
    Py_XDECREF(module);
    PyGILState_Release(state);
    return is_done;
}

const annfeed_loess core_loess = {fit, NULL, is_ready};

static bool begin(void *runner, const void *job, size_t size, int64_t section_rows)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *answer =
        PyObject_CallMethod(runner, "begin", "y#l", job, (Py_ssize_t)size, section_rows);
    Py_XDECREF(answer);
    PyGILState_Release(state);
    return answer != NULL;
}

static bool take(void *runner, void *result, size_t size)
{
    PyGILState_STATE state = PyGILState_Ensure();
    bool is_done = copy_answer(PyObject_CallMethod(runner, "take", NULL), result, size);
    PyGILState_Release(state);
    return is_done;
}

annfeed_stats_runner core_stats_runner(PyObject *runner)
{
    return runner == Py_None ? (annfeed_stats_runner){0}
                             : (annfeed_stats_runner){begin, take, runner};
}
