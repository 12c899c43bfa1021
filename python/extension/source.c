/* Source: datasets stacked into one run of rows. */
#include "core.h"

static void release(void *source)
{
    annfeed_source_free(source);
}

/* The source owns the tuple of datasets, and through it the Python arrays that they wrap. */
static PyObject *stack(PyObject *datasets, const annfeed_source_options *options)
{
    Py_ssize_t count = PyTuple_Size(datasets);
    annfeed_dataset **handles = (annfeed_dataset **)core_pointers(datasets, CORE_DATASET);
    if (!handles)
        return NULL;
    annfeed_source *source;
    annfeed_error error;
    CORE_UNLOCKED(annfeed_source_create(handles, (size_t)count, options, &source, &error));
    PyMem_Free((void *)handles);
    return source ? core_handle_new(CORE_SOURCE, source, release, datasets) : core_raise(&error);
}

static PyObject *source_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static const char *const JOINS[] = {
        [ANNFEED_GENES_MATCH] = "match",
        [ANNFEED_GENES_UNION] = "union",
        [ANNFEED_GENES_INTERSECTION] = "intersection",
        [ANNFEED_GENES_LISTED] = "listed",
        NULL,
    };
    (void)type, (void)keywords;
    PyObject *datasets, *names, *codes = Py_None, *result = NULL;
    const char *join_name;
    if (!PyArg_ParseTuple(args, "O!sO|O", &PyTuple_Type, &datasets, &join_name, &names, &codes))
        return NULL;
    int join = core_choice(join_name, JOINS);
    if (join < 0)
        return NULL;
    annfeed_source_options options = {.join = (annfeed_gene_join)join};
    if (core_genes_parse(names, &options.genes) && core_selection_parse(codes, &options.codes))
        result = stack(datasets, &options);
    core_genes_free(&options.genes);
    core_selection_free(&options.codes);
    return result;
}

static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(args))
{
    annfeed_matrix matrix = annfeed_source_matrix(core_pointer(self));
    return core_description(&matrix);
}

static PyObject *genes(PyObject *self, PyObject *Py_UNUSED(args))
{
    const annfeed_values *names = annfeed_source_genes(core_pointer(self));
    return names ? core_values(names) : Py_NewRef(Py_None);
}

static PyObject *borrowed_table(PyObject *self, const annfeed_table *table)
{
    return table ? core_handle_new(CORE_TABLE, (void *)table, NULL, self) : Py_NewRef(Py_None);
}

static PyObject *obs(PyObject *self, PyObject *Py_UNUSED(args))
{
    return borrowed_table(self, annfeed_source_obs(core_pointer(self)));
}

static PyObject *codes(PyObject *self, PyObject *Py_UNUSED(args))
{
    return borrowed_table(self, annfeed_source_codes(core_pointer(self)));
}

static PyObject *warning(const void *source, size_t index)
{
    return core_text_or_none(annfeed_source_warning(source, index));
}

static PyObject *warnings(PyObject *self, PyObject *Py_UNUSED(args))
{
    const annfeed_source *source = core_pointer(self);
    return core_list(annfeed_source_warning_count(source), warning, source);
}

static PyMethodDef methods[] = {
    {"describe", describe, METH_NOARGS, NULL}, {"genes", genes, METH_NOARGS, NULL},
    {"obs", obs, METH_NOARGS, NULL},           {"codes", codes, METH_NOARGS, NULL},
    {"warnings", warnings, METH_NOARGS, NULL}, {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, CORE_SLOT(source_new)},
    {Py_tp_dealloc, CORE_SLOT(core_handle_dealloc)},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec core_source_spec = {"annfeed._core.Source", sizeof(core_handle), 0, 0, slots};
