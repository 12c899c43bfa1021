/* Join: takes inputs one at a time, and makes sources of them. Its owner is a list of the names of
 * its arrays and then each input's datasets, which keep alive the Python arrays that they wrap. */
#include "core.h"

static void release(void *join)
{
    annfeed_join_free(join);
}

static PyObject *owner_of(PyObject *self)
{
    return ((core_handle *)self)->owner;
}

static Py_ssize_t matrix_count(PyObject *self)
{
    return PyTuple_Size(PyList_GetItem(owner_of(self), 0)) + 1;
}

static PyObject *create(const annfeed_source_options *options, PyObject *array_names)
{
    annfeed_selection arrays;
    PyObject *owner = NULL, *result = NULL;
    if (core_selection_parse(array_names, &arrays))
        owner = Py_BuildValue("[O]", array_names);
    if (owner) {
        annfeed_join *join;
        annfeed_error error;
        annfeed_join_create(options, arrays, &join, &error);
        result = join ? core_handle_new(CORE_JOIN, join, release, owner) : core_raise(&error);
    }
    Py_XDECREF(owner);
    core_selection_free(&arrays);
    return result;
}

static PyObject *join_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static const char *const JOINS[] = {
        [ANNFEED_GENES_MATCH] = "match",
        [ANNFEED_GENES_UNION] = "union",
        [ANNFEED_GENES_INTERSECTION] = "intersection",
        [ANNFEED_GENES_LISTED] = "listed",
        NULL,
    };
    (void)type, (void)keywords;
    PyObject *names, *arrays, *codes, *result = NULL;
    const char *join_name;
    if (!PyArg_ParseTuple(args, "sOO!O", &join_name, &names, &PyTuple_Type, &arrays, &codes))
        return NULL;
    int join = core_choice(join_name, JOINS);
    if (join < 0)
        return NULL;
    annfeed_source_options options = {.join = (annfeed_gene_join)join};
    if (core_genes_parse(names, &options.genes) && core_selection_parse(codes, &options.codes))
        result = create(&options, arrays);
    core_genes_free(&options.genes);
    core_selection_free(&options.codes);
    return result;
}

static PyObject *add(PyObject *self, PyObject *datasets)
{
    Py_ssize_t count = matrix_count(self);
    if (!PyTuple_Check(datasets) || PyTuple_Size(datasets) != count)
        return PyErr_Format(PyExc_TypeError, "expected a tuple of %zd datasets", count);
    if (PyList_Append(owner_of(self), datasets) < 0)
        return NULL;
    annfeed_dataset **handles = (annfeed_dataset **)core_allocate(count, sizeof(annfeed_dataset *));
    if (!handles)
        return NULL;
    for (Py_ssize_t index = 0; index < count; index++) {
        PyObject *dataset = PyTuple_GetItem(datasets, index);
        if (Py_IS_TYPE(dataset, core_types[CORE_DATASET]))
            handles[index] = core_pointer(dataset);
    }
    annfeed_error error;
    annfeed_status status;
    CORE_UNLOCKED(status = annfeed_join_add(core_pointer(self), handles, &error));
    PyMem_Free((void *)handles);
    return status == ANNFEED_OK ? Py_NewRef(Py_None) : core_raise(&error);
}

static PyObject *check(PyObject *self, PyObject *Py_UNUSED(args))
{
    annfeed_error error;
    annfeed_status status;
    CORE_UNLOCKED(status = annfeed_join_check(core_pointer(self), &error));
    return status == ANNFEED_OK ? Py_NewRef(Py_None) : core_raise(&error);
}

static PyObject *sources(PyObject *self, PyObject *Py_UNUSED(args))
{
    Py_ssize_t count = matrix_count(self);
    annfeed_source **handles = (annfeed_source **)core_allocate(count, sizeof(annfeed_source *));
    if (!handles)
        return NULL;
    annfeed_error error;
    annfeed_status status;
    CORE_UNLOCKED(status = annfeed_join_sources(core_pointer(self), handles, &error));
    PyObject *list = status == ANNFEED_OK ? PyList_New(count) : core_raise(&error);
    for (Py_ssize_t index = 0; index < count; index++) {
        PyObject *source = list ? core_source_new(handles[index], owner_of(self)) : NULL;
        if (!list)
            annfeed_source_free(handles[index]);
        else if (!source || PyList_SetItem(list, index, source) < 0)
            Py_CLEAR(list);
    }
    PyMem_Free((void *)handles);
    return list;
}

static PyMethodDef methods[] = {
    {"add", add, METH_O, NULL},
    {"check", check, METH_NOARGS, NULL},
    {"sources", sources, METH_NOARGS, NULL},
    {0},
};

PyType_Spec core_join_spec = CORE_CLASS("Join", join_new, methods);
