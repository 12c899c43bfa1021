/* Lets a Python object run the tasks of a shuffle. An exception of its methods ends the shuffle. */
#include "core.h"

static annfeed_status fail(annfeed_status status, const char *message, annfeed_error *error)
{
    error->status = status;
    (void)PyOS_snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

static PyObject *task_at(const void *tasks, size_t index)
{
    return PyLong_FromLongLong(((const int64_t *)tasks)[index]);
}

static annfeed_status start_tasks(void *runner, annfeed_ticket ticket, const int64_t *tasks,
                                  size_t count, annfeed_error *error)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result =
        PyObject_CallMethod(runner, "start", "y#N", ticket.bytes, (Py_ssize_t)ticket.size,
                            core_list(count, task_at, tasks));
    annfeed_status status = result ? ANNFEED_OK : fail(ANNFEED_ERROR_CANCELLED, "", error);
    Py_XDECREF(result);
    PyGILState_Release(state);
    return status;
}

static annfeed_status read_outcome(PyObject *outcome, int64_t *task, annfeed_error *error)
{
    long long ended;
    int status;
    const char *message;
    if (outcome == Py_None)
        return ANNFEED_OK;
    if (!outcome || !PyArg_ParseTuple(outcome, "Liy", &ended, &status, &message))
        return fail(ANNFEED_ERROR_CANCELLED, "", error);
    *task = ended;
    return status == ANNFEED_OK ? ANNFEED_OK : fail((annfeed_status)status, message, error);
}

static annfeed_status wait_for_task(void *runner, int64_t *task, annfeed_error *error)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *outcome = PyObject_CallMethod(runner, "wait", NULL);
    annfeed_status status = read_outcome(outcome, task, error);
    Py_XDECREF(outcome);
    PyGILState_Release(state);
    return status;
}

annfeed_task_runner core_runner(PyObject *runner)
{
    return runner == Py_None ? (annfeed_task_runner){0}
                             : (annfeed_task_runner){start_tasks, wait_for_task, runner};
}
