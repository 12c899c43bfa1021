/* NameList: finds the entry of each row by its name. Names come in tuples of str. */
#include "core.h"

static PyObject *list_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)type, (void)keywords;
    int64_t capacity;
    annfeed_name_list *list;
    if (!PyArg_ParseTuple(args, "l", &capacity) ||
        !CORE_CALL(annfeed_name_list_create, capacity, &list))
        return NULL;
    return core_handle_new(&core_name_list_class, list, NULL);
}

static PyObject *add(PyObject *self, PyObject *texts)
{
    annfeed_values names = {0};
    bool added = core_strings_parse(texts, &names) &&
                 CORE_CALL(annfeed_name_list_add, core_pointer(self), &names);
    core_strings_free(names);
    return added ? Py_NewRef(Py_None) : NULL;
}

static PyObject *take(PyObject *self, PyObject *texts)
{
    annfeed_values names = {0};
    PyObject *places = NULL;
    if (core_strings_parse(texts, &names))
        places = PyByteArray_FromStringAndSize(NULL, names.length * (Py_ssize_t)sizeof(int64_t));
    if (places)
        annfeed_name_list_take(core_pointer(self), &names, (void *)PyByteArray_AsString(places));
    core_strings_free(names);
    return places;
}

static PyObject *find_renamed(PyObject *self, PyObject *texts)
{
    annfeed_values names = {0};
    PyObject *index = NULL;
    if (core_strings_parse(texts, &names))
        index = PyLong_FromLongLong(annfeed_name_list_find_renamed(core_pointer(self), &names));
    core_strings_free(names);
    return index;
}

static PyMethodDef methods[] = {
    {"add", add, METH_O, NULL},
    {"take", take, METH_O, NULL},
    {"find_renamed", find_renamed, METH_O, NULL},
    {0},
};

CORE_CLASS(name_list, "NameList", annfeed_name_list_free, list_new, methods);
