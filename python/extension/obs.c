/* Data frames in memory as the obs of datasets. */
#include "core.h"

#include <string.h>

bool core_values_parse(PyObject *pair, annfeed_values *values)
{
    const char *name, *bytes;
    PyObject *items;
    Py_ssize_t size;
    if (!PyArg_Parse(pair, "(sO)", &name, &items))
        return false;
    if (strcmp(name, "string") == 0)
        return core_strings_parse(items, values);
    if (!core_dtype_parse(name, &values->dtype) || !PyArg_Parse(items, "y#", &bytes, &size))
        return false;
    values->data = bytes;
    values->length = size / (Py_ssize_t)annfeed_dtype_size(values->dtype);
    return true;
}

static bool parse_column(PyObject *fields, annfeed_column *column, annfeed_values *values)
{
    PyObject *items, *categories;
    const char *missing;
    Py_ssize_t missing_count;
    if (!PyArg_Parse(fields, "(zOz#O&OO&)", &column->name, &items, &missing, &missing_count,
                     core_flag_parse, &column->missing_is_nan, &categories, core_flag_parse,
                     &column->ordered) ||
        !core_values_parse(items, values))
        return false;
    if (missing && missing_count != values->length) {
        PyErr_SetString(PyExc_ValueError, "expected one mark for each value");
        return false;
    }
    values->missing = (const uint8_t *)missing;
    column->kind = categories != Py_None ? ANNFEED_COLUMN_CATEGORICAL
                   : missing             ? ANNFEED_COLUMN_NULLABLE
                                         : ANNFEED_COLUMN_PLAIN;
    return categories == Py_None || core_values_parse(categories, &column->categories);
}

bool core_columns_parse(PyObject *given, annfeed_obs *frame)
{
    Py_ssize_t count = PyTuple_Size(given);
    annfeed_column *columns = core_allocate(count, sizeof *columns);
    annfeed_values *values = columns ? core_allocate(count, sizeof *values) : NULL;
    frame->columns = columns;
    frame->values = values;
    frame->column_count = values ? (size_t)count : 0;
    for (size_t i = 0; i < frame->column_count; i++) {
        if (!parse_column(PyTuple_GetItem(given, (Py_ssize_t)i), &columns[i], &values[i]))
            return false;
    }
    return values != NULL;
}

void core_columns_free(annfeed_obs *frame)
{
    for (size_t i = 0; i < frame->column_count; i++) {
        core_strings_free(frame->values[i]);
        core_strings_free(frame->columns[i].categories);
    }
    PyMem_Free((void *)frame->values);
    PyMem_Free((void *)frame->columns);
    *frame = (annfeed_obs){0};
}

PyObject *core_set_obs(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *dataset, *given;
    const char *label;
    int codes_only;
    if (!PyArg_ParseTuple(args, "O!sO!p", core_dataset_class.type, &dataset, &label, &PyTuple_Type,
                          &given, &codes_only))
        return NULL;
    annfeed_obs obs = {label, .codes_only = codes_only};
    bool succeeded = core_columns_parse(given, &obs) &&
                     CORE_CALL(annfeed_dataset_set_obs, core_pointer(dataset), &obs);
    core_columns_free(&obs);
    return succeeded ? Py_NewRef(Py_None) : NULL;
}

PyObject *core_has_column(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *dataset;
    const char *name;
    bool has;
    if (!PyArg_ParseTuple(args, "O!s", core_dataset_class.type, &dataset, &name) ||
        !CORE_CALL_UNLOCKED(annfeed_dataset_has_column, core_pointer(dataset), name, &has))
        return NULL;
    return PyBool_FromLong(has);
}
