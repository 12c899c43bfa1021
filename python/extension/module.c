/* The module: its types, its functions and its errors. */
#include "core.h"

PyTypeObject *core_types[CORE_TYPE_COUNT];

static PyType_Spec *const SPECS[CORE_TYPE_COUNT] = {
    [CORE_BUFFER] = &core_buffer_spec,
    [CORE_DATASET] = &core_dataset_spec,
    [CORE_EPOCH] = &core_epoch_spec,
    [CORE_FILE] = &core_file_spec,
    [CORE_JOIN] = &core_join_spec,
    [CORE_LOADER] = &core_loader_spec,
    [CORE_PLAN] = &core_plan_spec,
    [CORE_POPULATION] = &core_population_spec,
    [CORE_SOURCE] = &core_source_spec,
    [CORE_REQUEST] = &core_request_spec,
    [CORE_STORE] = &core_store_spec,
    [CORE_TABLE] = &core_table_spec,
    [CORE_SHUFFLE_WORKER] = &core_shuffle_worker_spec,
    [CORE_NAME_LIST] = &core_name_list_spec,
};

static const char *exception_name(annfeed_status status)
{
    switch (status) {
    case ANNFEED_ERROR_ARGUMENT:
        return "ArgumentError";
    case ANNFEED_ERROR_NOT_FOUND:
        return "PathNotFoundError";
    case ANNFEED_ERROR_IO:
        return "StorageError";
    case ANNFEED_ERROR_FORMAT:
        return "FormatError";
    case ANNFEED_ERROR_CORRUPT:
    case ANNFEED_ERROR_CHANGED:
        return "CorruptDataError";
    case ANNFEED_ERROR_MISMATCH:
        return "MismatchError";
    case ANNFEED_ERROR_MEMORY:
        return "OutOfMemoryError";
    case ANNFEED_ERROR_REFUSED:
        return "RefusedError";
    default:
        return "AnnfeedError";
    }
}

PyObject *core_raise(const annfeed_error *error)
{
    if (PyErr_Occurred())
        return NULL;
    PyObject *errors = PyImport_ImportModule("annfeed.errors");
    PyObject *type = errors ? PyObject_GetAttrString(errors, exception_name(error->status)) : NULL;
    PyObject *message = type ? core_text_or_none(error->message) : NULL;
    if (message)
        PyErr_SetObject(type, message);
    Py_XDECREF(message);
    Py_XDECREF(type);
    Py_XDECREF(errors);
    return NULL;
}

static PyObject *default_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyLong_FromLong(annfeed_default_threads());
}

static PyObject *unbind_thread(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    annfeed_unbind_thread();
    Py_RETURN_NONE;
}

static PyObject *parse_size(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *text;
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    return PyLong_FromUnsignedLongLong(annfeed_parse_size(text));
}

static PyMethodDef functions[] = {
    {"default_threads", default_threads, METH_NOARGS, NULL},
    {"unbind_thread", unbind_thread, METH_NOARGS, NULL},
    {"decode_strings", core_decode_strings, METH_VARARGS, NULL},
    {"has_column", core_has_column, METH_VARARGS, NULL},
    {"judge_mixing", core_judge_mixing, METH_VARARGS, NULL},
    {"open_matrix", core_open_matrix, METH_VARARGS, NULL},
    {"pack", core_pack, METH_VARARGS, NULL},
    {"parse_size", parse_size, METH_VARARGS, NULL},
    {"save_rows", core_save_rows, METH_VARARGS, NULL},
    {"set_obs", core_set_obs, METH_VARARGS, NULL},
    {"shuffle", CORE_SLOT(core_shuffle), METH_VARARGS | METH_KEYWORDS, NULL},
    {"take_request", core_take_request, METH_NOARGS, NULL},
    {"unpack", core_unpack, METH_VARARGS, NULL},
    {"verify", core_verify, METH_VARARGS, NULL},
    {"wrap_matrix", core_wrap_matrix, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "annfeed._core",
    .m_doc = "The annfeed C library. Private: use the annfeed package.",
    .m_size = -1,
    .m_methods = functions,
};

static bool fill_module(PyObject *module)
{
    for (int type = 0; type < CORE_TYPE_COUNT; type++) {
        core_types[type] = (PyTypeObject *)PyType_FromSpec(SPECS[type]);
        if (!core_types[type] || PyModule_AddType(module, core_types[type]) < 0)
            return false;
    }
    return PyModule_AddStringConstant(module, "VERSION", annfeed_version()) == 0 &&
           PyModule_AddStringConstant(module, "KERNELS", annfeed_kernels()) == 0;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module))
        Py_CLEAR(module);
    return module;
}
