/* Passes the reports of a long call on to Python. */
#include "core.h"

static bool report_progress(void *context, const annfeed_progress *progress)
{
    const core_listener *listener = context;
    PyGILState_STATE state = PyGILState_Ensure();
    bool go_on = !PyErr_Occurred() && PyErr_CheckSignals() == 0;
    if (go_on) {
        PyObject *result =
            PyObject_CallFunction(listener->progress, "slld", progress->stage, progress->done,
                                  progress->total, progress->fraction);
        go_on = result != NULL;
        Py_XDECREF(result);
    }
    PyGILState_Release(state);
    return go_on;
}

/* Runs no Python code, so that a notice is kept also while an exception is ending the call. */
static void keep_notice(void *context, const char *message, bool is_warning)
{
    const core_listener *listener = context;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *notice =
        Py_BuildValue("NO", core_text_or_none(message), is_warning ? Py_True : Py_False);
    if (notice)
        (void)PyList_Append(listener->notices, notice);
    Py_XDECREF(notice);
    if (type)
        PyErr_Restore(type, value, traceback);
    PyGILState_Release(state);
}

annfeed_observer core_observer(core_listener *listener)
{
    return (annfeed_observer){report_progress, keep_notice, listener};
}
