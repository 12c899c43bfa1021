/* File: what lies at a path. */
#include "core.h"
#include "folders.h"

static void release(void *file)
{
    annfeed_file_free(file);
}

static PyObject *file_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)type, (void)keywords;
    core_place place;
    annfeed_folders allowed = {0};
    if (!PyArg_ParseTuple(args, "O&|O&", core_place_parse, &place, core_folders_parse, &allowed))
        return NULL;
    annfeed_file *file;
    annfeed_error error;
    CORE_UNLOCKED(place.store ? annfeed_file_open_in(place.store, &file, &error)
                              : annfeed_file_open_allowing(place.path, allowed, &file, &error));
    core_folders_free(allowed);
    return file ? core_handle_new(CORE_FILE, file, release, NULL) : core_raise(&error);
}

static PyObject *format(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyUnicode_FromString(annfeed_file_format(core_pointer(self)));
}

static PyObject *is_collection(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(annfeed_file_is_collection(core_pointer(self)));
}

static PyObject *dataset_name(const void *file, size_t index)
{
    return core_text_or_none(annfeed_file_dataset_name(file, index));
}

static PyObject *dataset_names(PyObject *self, PyObject *Py_UNUSED(args))
{
    const annfeed_file *file = core_pointer(self);
    return core_list(annfeed_file_dataset_count(file), dataset_name, file);
}

static PyObject *open_dataset(PyObject *self, PyObject *args)
{
    Py_ssize_t index;
    PyObject *columns, *result = NULL;
    annfeed_dataset_options options = {0};
    if (!PyArg_ParseTuple(args, "nsO", &index, &options.x, &columns))
        return NULL;
    if (core_selection_parse(columns, &options.obs)) {
        annfeed_dataset *dataset;
        annfeed_error error;
        CORE_UNLOCKED(
            annfeed_dataset_open(core_pointer(self), (size_t)index, &options, &dataset, &error));
        result = dataset ? core_dataset_new(dataset, NULL) : core_raise(&error);
    }
    core_selection_free(&options.obs);
    return result;
}

static PyObject *open_obs(PyObject *self, PyObject *columns)
{
    PyObject *result = NULL;
    annfeed_selection selection;
    if (core_selection_parse(columns, &selection)) {
        annfeed_table *table;
        annfeed_error error;
        annfeed_status status;
        CORE_UNLOCKED(status =
                          annfeed_file_open_obs(core_pointer(self), selection, &table, &error));
        result = status == ANNFEED_OK ? core_table_new(table) : core_raise(&error);
    }
    core_selection_free(&selection);
    return result;
}

static PyObject *has_matrix(PyObject *self, PyObject *args)
{
    Py_ssize_t index;
    const char *element;
    if (!PyArg_ParseTuple(args, "ns", &index, &element))
        return NULL;
    bool found;
    annfeed_error error;
    annfeed_status status;
    CORE_UNLOCKED(status = annfeed_file_has_element(core_pointer(self), (size_t)index, element,
                                                    &found, &error));
    return status == ANNFEED_OK ? PyBool_FromLong(found) : core_raise(&error);
}

static PyMethodDef methods[] = {
    {"has_matrix", has_matrix, METH_VARARGS, NULL},
    {"format", format, METH_NOARGS, NULL},
    {"is_collection", is_collection, METH_NOARGS, NULL},
    {"dataset_names", dataset_names, METH_NOARGS, NULL},
    {"open_dataset", open_dataset, METH_VARARGS, NULL},
    {"open_obs", open_obs, METH_O, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, CORE_SLOT(file_new)},
    {Py_tp_dealloc, CORE_SLOT(core_handle_dealloc)},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec core_file_spec = {"annfeed._core.File", sizeof(core_handle), 0, 0, slots};
