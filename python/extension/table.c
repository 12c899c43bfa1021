/* Table: obs or var, and copies of its rows. */
#include "core.h"

PyObject *core_table_new(annfeed_table *table)
{
    return table ? core_handle_new(&core_table_class, table, NULL) : Py_NewRef(Py_None);
}

static PyObject *frame_column(const void *frame, size_t index)
{
    annfeed_values values =
        index == 0 ? annfeed_frame_index(frame) : annfeed_frame_column(frame, index - 1);
    return core_values(&values);
}

PyObject *core_frame(const annfeed_frame *frame, const annfeed_table *table)
{
    return core_list(1 + annfeed_table_column_count(table), frame_column, frame);
}

static PyObject *describe_column(const void *table, size_t index)
{
    const annfeed_column *column =
        index == 0 ? annfeed_table_index(table) : annfeed_table_column(table, index - 1);
    bool categorical = column->kind == ANNFEED_COLUMN_CATEGORICAL;
    return Py_BuildValue("(NsNNNN)", core_text_or_none(column->name),
                         annfeed_dtype_name(column->dtype),
                         PyBool_FromLong(column->kind == ANNFEED_COLUMN_NULLABLE),
                         PyBool_FromLong(column->missing_is_nan),
                         categorical ? core_values(&column->categories) : Py_NewRef(Py_None),
                         PyBool_FromLong(column->ordered));
}

static PyObject *columns(PyObject *self, PyObject *Py_UNUSED(args))
{
    const annfeed_table *table = core_pointer(self);
    return core_list(1 + annfeed_table_column_count(table), describe_column, table);
}

static PyObject *row_count(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromLongLong(annfeed_table_row_count(core_pointer(self)));
}

static PyObject *read_rows(PyObject *self, PyObject *args)
{
    const annfeed_table *table = core_pointer(self);
    int64_t first, count;
    annfeed_frame *frame;
    if (!PyArg_ParseTuple(args, "ll", &first, &count) ||
        !CORE_CALL_UNLOCKED(annfeed_table_read, table, first, count, &frame))
        return NULL;
    PyObject *result = core_frame(frame, table);
    annfeed_frame_free(frame);
    return result;
}

static PyObject *mask(PyObject *self, PyObject *args)
{
    const annfeed_table *table = core_pointer(self);
    annfeed_row_filter filter = {0};
    PyObject *result = NULL;
    if (PyArg_ParseTuple(args, "O&", core_filter_parse, &filter))
        result = PyByteArray_FromStringAndSize(NULL, annfeed_table_row_count(table));
    uint8_t *kept = result ? (uint8_t *)PyByteArray_AsString(result) : NULL;
    if (result && !CORE_CALL_UNLOCKED(annfeed_table_mask, table, filter, kept))
        Py_CLEAR(result);
    core_filter_free(filter);
    return result;
}

static PyMethodDef methods[] = {
    {"columns", columns, METH_NOARGS, NULL},
    {"row_count", row_count, METH_NOARGS, NULL},
    {"read", read_rows, METH_VARARGS, NULL},
    {"mask", mask, METH_VARARGS, NULL},
    {0},
};

CORE_RESULT_CLASS(table, "Table", annfeed_table_free, methods);
