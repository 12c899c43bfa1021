/* The module: its types, its functions and its errors. */
#include "core.h"

static core_class *const CLASSES[] = {
    &core_buffer_class,    &core_dataset_class, &core_epoch_class,
    &core_file_class,      &core_join_class,    &core_loader_class,
    &core_name_list_class, &core_plan_class,    &core_population_class,
    &core_request_class,   &core_source_class,  &core_store_class,
    &core_table_class,     &core_worker_class,  NULL};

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

bool core_raise(const annfeed_error *error)
{
    if (PyErr_Occurred())
        return false;
    PyObject *errors = PyImport_ImportModule("annfeed.errors");
    PyObject *type = errors ? PyObject_GetAttrString(errors, exception_name(error->status)) : NULL;
    PyObject *message = type ? core_text_or_none(error->message) : NULL;
    if (message)
        PyErr_SetObject(type, message);
    Py_XDECREF(message);
    Py_XDECREF(type);
    Py_XDECREF(errors);
    return false;
}

static PyObject *default_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyLong_FromLong(annfeed_default_threads());
}

static PyObject *useful_openers(PyObject *Py_UNUSED(module), PyObject *path)
{
    const char *text = NULL;
    if (path != Py_None && !PyArg_Parse(path, "y", &text))
        return NULL;
    return PyLong_FromLong(annfeed_useful_openers(text, !text));
}

static PyObject *memory_limit(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyLong_FromUnsignedLongLong(annfeed_memory_limit());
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
    {"useful_openers", useful_openers, METH_O, NULL},
    {"unbind_thread", unbind_thread, METH_NOARGS, NULL},
    {"annotate", core_annotate, METH_VARARGS, NULL},
    {"cell_stats", core_cell_stats, METH_VARARGS, NULL},
    {"decode_strings", core_decode_strings, METH_VARARGS, NULL},
    {"gene_stats", core_gene_stats, METH_VARARGS, NULL},
    {"has_column", core_has_column, METH_VARARGS, NULL},
    {"judge_mixing", core_judge_mixing, METH_VARARGS, NULL},
    {"memory_limit", memory_limit, METH_NOARGS, NULL},
    {"open_matrix", core_open_matrix, METH_VARARGS, NULL},
    {"pack", core_pack, METH_VARARGS, NULL},
    {"parse_size", parse_size, METH_VARARGS, NULL},
    {"pin_for_gpu", core_pin_for_gpu, METH_VARARGS, NULL},
    {"run_program", core_run_program, METH_O, NULL},
    {"set_obs", core_set_obs, METH_VARARGS, NULL},
    {"shuffle", CORE_SLOT(core_shuffle), METH_VARARGS | METH_KEYWORDS, NULL},
    {"stats_section", core_stats_section, METH_VARARGS, NULL},
    {"take_request", core_take_request, METH_NOARGS, NULL},
    {"unpack", core_unpack, METH_VARARGS, NULL},
    {"variable_genes", core_variable_genes, METH_VARARGS, NULL},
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
    for (core_class *const *kind = CLASSES; *kind; kind++) {
        (*kind)->type = (PyTypeObject *)PyType_FromSpec(&(*kind)->spec);
        if (!(*kind)->type || PyModule_AddType(module, (*kind)->type) < 0)
            return false;
    }
    return PyModule_AddStringConstant(module, "VERSION", annfeed_version()) == 0 &&
           PyModule_AddStringConstant(module, "KERNELS", annfeed_kernels()) == 0 &&
           PyModule_AddIntConstant(module, "AMPLE_CHUNKS", ANNFEED_AMPLE_CHUNKS) == 0 &&
           PyModule_AddIntConstant(module, "MAX_DIMS", ANNFEED_MAX_DIMS) == 0 &&
           PyModule_AddIntConstant(module, "PROBE_ROWS", ANNFEED_PROBE_ROWS) == 0;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module))
        Py_CLEAR(module);
    return module;
}
