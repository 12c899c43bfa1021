/* run_program: the commands of cli/, with the services that annfeed._program gives them. */
#include "core.h"

#include <errno.h>
#include <stdio.h>

#include "program.h"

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

/* Makes the exception at hand, if any, the error. Needs the GIL. */
static annfeed_status take_exception(annfeed_error *error)
{
    if (!PyErr_Occurred())
        return ANNFEED_OK;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *bytes = call("explain", Py_BuildValue("(O)", value));
    /* The package itself may be what cannot be imported. */
    if (!bytes)
        PyErr_Print();
    error->status = ANNFEED_ERROR_IO;
    snprintf(error->message, sizeof error->message, "%s",
             bytes ? PyBytes_AsString(bytes) : "the Python package has failed; install it again");
    Py_XDECREF(bytes);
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

/* In the place of the function that all of Python's streams have. */
static annfeed_status (*next_or_raise)(void *, annfeed_row_block *, annfeed_error *);

static annfeed_status next_or_explain(void *context, annfeed_row_block *block, annfeed_error *error)
{
    if (next_or_raise(context, block, error) == ANNFEED_OK)
        return ANNFEED_OK;
    return leave(PyGILState_Ensure(), error);
}

static void parse_files(PyObject *listed, cli_parquet_file **files, size_t *count)
{
    Py_ssize_t length = PyList_Size(listed);
    core_stream *streams = core_allocate(length, sizeof *streams);
    *files = streams ? core_allocate(length, sizeof **files) : NULL;
    *count = (size_t)length;
    for (Py_ssize_t i = 0; *files && i < length; i++) {
        Py_ssize_t path;
        PyObject *source;
        if (!PyArg_ParseTuple(PyList_GetItem(listed, i), "nO", &path, &source) ||
            !core_stream_parse(source, i > 0 ? &streams[i - 1] : NULL, &streams[i]))
            return;
        next_or_raise = streams[i].stream.next;
        streams[i].stream.next = next_or_explain;
        (*files)[i] = (cli_parquet_file){(size_t)path, &streams[i].stream};
    }
}

static annfeed_status open_parquet(cli_texts paths, cli_texts options, const cli_parquet *columns,
                                   const annfeed_shuffle_options *shuffle, cli_parquet_file **files,
                                   size_t *count, annfeed_error *error)
{
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *result =
        call("open_parquet",
             Py_BuildValue("(NN{sy sy sy sy sy sy}{sk si})", list_of(paths), list_of(options),
                           "names", columns->names, "genes", columns->genes, "values",
                           columns->values, "obs_names", columns->obs_names, "token_column",
                           columns->token_column, "names_column", columns->names_column, "memory",
                           shuffle->memory, "threads", shuffle->threads));
    if (result)
        parse_files(result, files, count);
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

static void explain_loess(annfeed_error *error)
{
    (void)leave(PyGILState_Ensure(), error);
}

PyObject *core_run_program(PyObject *Py_UNUSED(module), PyObject *given)
{
    static const cli_services services = {
        .name_url = name_url,
        .open_stores = open_stores,
        .open_parquet = open_parquet,
        .fork = fork_interpreter,
        .loess = &core_loess,
        .explain_loess = explain_loess,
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
