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

/* Takes over the item. After a failure, the exception stays and nothing more is added. */
static void append(PyObject *list, PyObject *item)
{
    if (item)
        PyList_Append(list, item);
    Py_XDECREF(item);
}

static PyObject *text_at(const void *texts, size_t index)
{
    return core_text_or_none(((const char *const *)texts)[index]);
}

static void add_version(void *lists, const annfeed_record_version *version)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        append(PyTuple_GetItem(lists, 0),
               Py_BuildValue("LKNNn", (long long)version->rows, (unsigned long long)version->seed,
                             PyBool_FromLong(version->shuffled),
                             core_list(version->groupby.count, text_at, version->groupby.names),
                             (Py_ssize_t)version->input_count));
    PyGILState_Release(state);
}

static void add_input(void *lists, const char *path, int64_t measured)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        append(PyTuple_GetItem(lists, 1),
               Py_BuildValue("NL", core_text_or_none(path), (long long)measured));
    PyGILState_Release(state);
}

static PyObject *record(PyObject *self, PyObject *Py_UNUSED(args))
{
    PyObject *lists = Py_BuildValue("[][]");
    if (!lists)
        return NULL;
    annfeed_record_visitor visitor = {add_version, add_input, lists};
    annfeed_error error;
    annfeed_status status;
    CORE_UNLOCKED(status = annfeed_file_visit_record(core_pointer(self), visitor, &error));
    if (core_observed_call_succeeded(status, &error))
        return lists;
    Py_DECREF(lists);
    return NULL;
}

static PyObject *awaits_collection(PyObject *Py_UNUSED(type), PyObject *given)
{
    core_place place;
    bool awaits;
    if (!core_place_parse(given, &place))
        return NULL;
    CORE_UNLOCKED(awaits = annfeed_awaits_collection(place.store, place.path));
    return PyBool_FromLong(awaits);
}

static PyMethodDef methods[] = {
    {"awaits_collection", awaits_collection, METH_O | METH_STATIC, NULL},
    {"record", record, METH_NOARGS, NULL},
    {"has_matrix", has_matrix, METH_VARARGS, NULL},
    {"format", format, METH_NOARGS, NULL},
    {"is_collection", is_collection, METH_NOARGS, NULL},
    {"dataset_names", dataset_names, METH_NOARGS, NULL},
    {"open_dataset", open_dataset, METH_VARARGS, NULL},
    {"open_obs", open_obs, METH_O, NULL},
    {0},
};

PyType_Spec core_file_spec = CORE_CLASS("File", file_new, methods);
