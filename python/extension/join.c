/* Join: takes inputs one at a time, and makes sources of them. Its owner is a list of the names of
 * its arrays and then each input's datasets, which keep alive the Python arrays that they wrap. */
#include "core.h"

static PyObject *owner_of(PyObject *self)
{
    return ((core_handle *)self)->owner;
}

static Py_ssize_t matrix_count(PyObject *self)
{
    return PyTuple_Size(PyList_GetItem(owner_of(self), 0)) + 1;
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
    const char *how;
    PyObject *names;
    annfeed_source_options options = {0};
    annfeed_selection arrays = {0};
    bool parsed = PyArg_ParseTuple(args, "sO&O!O&|O&", &how, core_strings_parse, &options.genes,
                                   &PyTuple_Type, &names, core_selection_parse, &options.codes,
                                   core_flag_parse, &options.zero_missing) &&
                  core_selection_parse(names, &arrays);
    int choice = parsed ? core_choice(how, JOINS) : -1;
    options.join = (annfeed_gene_join)choice;
    PyObject *owner = choice < 0 ? NULL : Py_BuildValue("[O]", names), *self = NULL;
    annfeed_join *join;
    if (owner && CORE_CALL(annfeed_join_create, &options, arrays, &join))
        self = core_handle_new(&core_join_class, join, owner);
    Py_XDECREF(owner);
    core_selection_free(arrays);
    core_strings_free(options.genes);
    core_selection_free(options.codes);
    return self;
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
        if (Py_IS_TYPE(dataset, core_dataset_class.type))
            handles[index] = core_pointer(dataset);
    }
    bool added = CORE_CALL_UNLOCKED(annfeed_join_add, core_pointer(self), handles);
    PyMem_Free((void *)handles);
    return added ? Py_NewRef(Py_None) : NULL;
}

static PyObject *check(PyObject *self, PyObject *Py_UNUSED(args))
{
    return CORE_CALL_UNLOCKED(annfeed_join_check, core_pointer(self)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *sources(PyObject *self, PyObject *Py_UNUSED(args))
{
    Py_ssize_t count = matrix_count(self);
    annfeed_source **handles = (annfeed_source **)core_allocate(count, sizeof(annfeed_source *));
    if (!handles)
        return NULL;
    bool joined = CORE_CALL_UNLOCKED(annfeed_join_sources, core_pointer(self), handles);
    PyObject *list = joined ? PyList_New(count) : NULL;
    for (Py_ssize_t index = 0; index < count; index++) {
        PyObject *source =
            list ? core_handle_new(&core_source_class, handles[index], owner_of(self)) : NULL;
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

CORE_CLASS(join, "Join", annfeed_join_free, join_new, methods);
