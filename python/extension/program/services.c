/* run_program: the commands of cli/, with the services that annfeed._program gives them. */
#include "core.h"

#include <errno.h>
#include <stdio.h>

#include "program.h"

/* Makes the exception at hand, if any, the error. Needs the GIL. */
static annfeed_status take_exception(annfeed_error *error)
{
    if (!PyErr_Occurred())
        return ANNFEED_OK;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *text = PyObject_Str(value);
    PyObject *bytes = text ? PyUnicode_EncodeFSDefault(text) : NULL;
    PyErr_Clear();
    error->status = ANNFEED_ERROR_IO;
    snprintf(error->message, sizeof error->message, "%s",
             bytes && PyBytes_Size(bytes) > 0 ? PyBytes_AsString(bytes) : "Python has failed");
    Py_XDECREF(bytes);
    Py_XDECREF(text);
    Py_XDECREF(traceback);
    Py_XDECREF(value);
    Py_XDECREF(type);
    return error->status;
}

/* Gives up the GIL, which the commands run without. */
static annfeed_status leave(PyGILState_STATE lock, annfeed_error *error)
{
    annfeed_status status = take_exception(error);
    PyGILState_Release(lock);
    return status;
}

/* Takes over the arguments. Results are never released, since the commands keep what they hold. */
static PyObject *call(const char *name, PyObject *arguments)
{
    PyObject *module = arguments ? PyImport_ImportModule("annfeed._program") : NULL;
    PyObject *function = module ? PyObject_GetAttrString(module, name) : NULL;
    PyObject *result = function ? PyObject_CallObject(function, arguments) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(module);
    Py_XDECREF(arguments);
    return result;
}

static PyObject *text_at(const void *texts, size_t index)
{
    return PyUnicode_DecodeFSDefault(((const char *const *)texts)[index]);
}

static PyObject *list_of(cli_texts texts)
{
    return core_list(texts.count, text_at, texts.items);
}

static annfeed_status name_url(const char *url, const char **name, annfeed_error *error)
{
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *result = call("name_url", Py_BuildValue("(N)", text_at(&url, 0)));
    *name = result ? PyBytes_AsString(result) : NULL;
    return leave(lock, error);
}

static annfeed_status open_stores(cli_texts urls, cli_texts options, annfeed_store **stores,
                                  annfeed_error *error)
{
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *result = call("open_stores", Py_BuildValue("(NN)", list_of(urls), list_of(options)));
    for (size_t i = 0; result && i < urls.count; i++)
        stores[i] = core_pointer(PyList_GetItem(result, (Py_ssize_t)i));
    return leave(lock, error);
}

static pid_t fork_interpreter(void)
{
    PyGILState_STATE lock = PyGILState_Ensure();
    PyOS_BeforeFork();
    pid_t child = fork();
    int cause = errno;
    (child == 0 ? PyOS_AfterFork_Child : PyOS_AfterFork_Parent)();
    PyGILState_Release(lock);
    errno = cause;
    return child;
}

PyObject *core_run_program(PyObject *Py_UNUSED(module), PyObject *given)
{
    static const cli_services services = {
        .name_url = name_url,
        .open_stores = open_stores,
        .fork = fork_interpreter,
    };
    Py_ssize_t count = PyList_Size(given);
    char **arguments = count < 0 ? NULL : core_allocate(count + 1, sizeof *arguments);
    for (Py_ssize_t i = 0; arguments && i < count && !PyErr_Occurred(); i++)
        arguments[i] = PyBytes_AsString(PyList_GetItem(given, i));
    if (PyErr_Occurred()) {
        PyMem_Free(arguments);
        return NULL;
    }
    PyEval_SaveThread();
    cli_run(arguments, &services);
}
