/* NameList: finds the entry of each row by its name. Names come in tuples of str. */
#include "core.h"

static void release(void *list)
{
    annfeed_name_list_free(list);
}

static PyObject *list_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)type, (void)keywords;
    long long capacity;
    if (!PyArg_ParseTuple(args, "L", &capacity))
        return NULL;
    annfeed_name_list *list;
    annfeed_error error;
    return annfeed_name_list_create(capacity, &list, &error) == ANNFEED_OK
               ? core_handle_new(CORE_NAME_LIST, list, release, NULL)
               : core_raise(&error);
}

static PyObject *add(PyObject *self, PyObject *texts)
{
    annfeed_values names;
    annfeed_error error;
    bool added = core_genes_parse(texts, &names) &&
                 annfeed_name_list_add(core_pointer(self), &names, &error) == ANNFEED_OK;
    core_genes_free(&names);
    return added ? Py_NewRef(Py_None) : core_raise(&error);
}

static PyObject *take(PyObject *self, PyObject *texts)
{
    annfeed_values names;
    PyObject *places = NULL;
    if (core_genes_parse(texts, &names))
        places = PyByteArray_FromStringAndSize(NULL, names.length * (Py_ssize_t)sizeof(int64_t));
    if (places)
        annfeed_name_list_take(core_pointer(self), &names, (void *)PyByteArray_AsString(places));
    core_genes_free(&names);
    return places;
}

static PyObject *find_renamed(PyObject *self, PyObject *texts)
{
    annfeed_values names;
    PyObject *index = NULL;
    if (core_genes_parse(texts, &names))
        index = PyLong_FromLongLong(annfeed_name_list_find_renamed(core_pointer(self), &names));
    core_genes_free(&names);
    return index;
}

static PyMethodDef methods[] = {
    {"add", add, METH_O, NULL},
    {"take", take, METH_O, NULL},
    {"find_renamed", find_renamed, METH_O, NULL},
    {0},
};

PyType_Spec core_name_list_spec = CORE_CLASS("NameList", list_new, methods);
