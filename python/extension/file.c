/* File: what lies at a path. */
#include "core.h"

static PyObject *file_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)type, (void)keywords;
    core_place place;
    annfeed_folders allowed = {0};
    annfeed_file *file;
    bool opened =
        PyArg_ParseTuple(args, "O&|O&", core_place_parse, &place, core_folders_parse, &allowed) &&
        (place.store ? CORE_CALL_UNLOCKED(annfeed_file_open_in, place.store, &file)
                     : CORE_CALL_UNLOCKED(annfeed_file_open_allowing, place.path, allowed, &file));
    core_folders_free(allowed);
    return opened ? core_handle_new(&core_file_class, file, NULL) : NULL;
}

/* Its owner is the list of the matrices that are read where they lie. */
static PyObject *of_stream(PyObject *Py_UNUSED(type), PyObject *given)
{
    core_stream stream = {0};
    annfeed_file *file;
    bool opened = core_stream_parse(given, NULL, &stream) &&
                  CORE_CALL_UNLOCKED(annfeed_file_open_stream, &stream.stream, &file);
    PyObject *self = opened ? core_handle_new(&core_file_class, file, stream.resident) : NULL;
    core_stream_free(&stream);
    return self;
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
    annfeed_dataset_options options = {0};
    annfeed_dataset *dataset;
    bool opened =
        PyArg_ParseTuple(args, "nsO&", &index, &options.x, core_selection_parse, &options.obs) &&
        CORE_CALL_UNLOCKED(annfeed_dataset_open, core_pointer(self), (size_t)index, &options,
                           &dataset);
    core_selection_free(options.obs);
    return opened ? core_handle_new(&core_dataset_class, dataset, ((core_handle *)self)->owner)
                  : NULL;
}

static PyObject *open_obs(PyObject *self, PyObject *columns)
{
    annfeed_selection selection = {0};
    annfeed_table *table;
    bool opened = core_selection_parse(columns, &selection) &&
                  CORE_CALL_UNLOCKED(annfeed_file_open_obs, core_pointer(self), selection, &table);
    core_selection_free(selection);
    return opened ? core_table_new(table) : NULL;
}

static PyObject *has_matrix(PyObject *self, PyObject *args)
{
    Py_ssize_t index;
    const char *element;
    bool found;
    if (!PyArg_ParseTuple(args, "ns", &index, &element) ||
        !CORE_CALL_UNLOCKED(annfeed_file_has_element, core_pointer(self), (size_t)index, element,
                            &found))
        return NULL;
    return PyBool_FromLong(found);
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
               Py_BuildValue("lkNNnN", version->rows, version->seed,
                             PyBool_FromLong(version->shuffled),
                             core_list(version->groupby.count, text_at, version->groupby.names),
                             (Py_ssize_t)version->input_count, PyBool_FromLong(version->foreign)));
    PyGILState_Release(state);
}

static void add_input(void *lists, const char *path, int64_t measured, int64_t dropped)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        append(PyTuple_GetItem(lists, 1), Py_BuildValue("Nl", core_text_or_none(path), measured));
    if (!PyErr_Occurred())
        append(PyTuple_GetItem(lists, 2), PyLong_FromLongLong(dropped));
    PyGILState_Release(state);
}

static PyObject *record(PyObject *self, PyObject *Py_UNUSED(args))
{
    PyObject *lists = Py_BuildValue("[][][]");
    if (!lists)
        return NULL;
    annfeed_record_visitor visitor = {add_version, add_input, lists};
    if (!CORE_CALL_UNLOCKED(annfeed_file_visit_record, core_pointer(self), visitor) ||
        PyErr_Occurred())
        Py_CLEAR(lists);
    return lists;
}

static void add_matrix(void *list, const annfeed_element *element)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        append(list, core_text_or_none(element->element));
    PyGILState_Release(state);
}

static PyObject *matrices(PyObject *self, PyObject *args)
{
    Py_ssize_t index;
    PyObject *list = PyArg_ParseTuple(args, "n", &index) ? PyList_New(0) : NULL;
    if (list && (!CORE_CALL_UNLOCKED(annfeed_file_visit_elements, core_pointer(self), (size_t)index,
                                     add_matrix, list) ||
                 PyErr_Occurred()))
        Py_CLEAR(list);
    return list;
}

static PyObject *check_row_order(PyObject *self, PyObject *Py_UNUSED(args))
{
    bool holds = CORE_CALL_UNLOCKED(annfeed_file_check_row_order, core_pointer(self));
    return holds ? Py_NewRef(Py_None) : NULL;
}

static PyObject *check_gene_order(PyObject *self, PyObject *Py_UNUSED(args))
{
    bool holds = CORE_CALL_UNLOCKED(annfeed_file_check_gene_order, core_pointer(self));
    return holds ? Py_NewRef(Py_None) : NULL;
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
    {"of_stream", of_stream, METH_O | METH_STATIC, NULL},
    {"record", record, METH_NOARGS, NULL},
    {"check_row_order", check_row_order, METH_NOARGS, NULL},
    {"check_gene_order", check_gene_order, METH_NOARGS, NULL},
    {"has_matrix", has_matrix, METH_VARARGS, NULL},
    {"matrices", matrices, METH_VARARGS, NULL},
    {"format", format, METH_NOARGS, NULL},
    {"is_collection", is_collection, METH_NOARGS, NULL},
    {"dataset_names", dataset_names, METH_NOARGS, NULL},
    {"open_dataset", open_dataset, METH_VARARGS, NULL},
    {"open_obs", open_obs, METH_O, NULL},
    {0},
};

CORE_CLASS(file, "File", annfeed_file_free, file_new, methods);
