/* Data frames in memory as the obs of datasets. */
#include "core.h"

#include <string.h>

/* Takes ("string", a tuple of str) or (a dtype's name, bytes). Strings need core_genes_free. */
static bool parse_values(PyObject *pair, annfeed_values *values)
{
    const char *name, *bytes;
    PyObject *items;
    Py_ssize_t size;
    if (!PyArg_Parse(pair, "(sO)", &name, &items))
        return false;
    if (strcmp(name, "string") == 0)
        return core_genes_parse(items, values);
    if (!core_dtype_parse(name, &values->dtype) || !PyArg_Parse(items, "y#", &bytes, &size))
        return false;
    values->data = bytes;
    values->length = size / (Py_ssize_t)annfeed_dtype_size(values->dtype);
    return true;
}

static void free_values(annfeed_values *values)
{
    if (values->offsets)
        core_genes_free(values);
}

static bool parse_column(PyObject *fields, annfeed_column *column, annfeed_values *values)
{
    PyObject *items, *categories;
    const char *missing;
    Py_ssize_t missing_count;
    int missing_is_nan, ordered;
    if (!PyArg_Parse(fields, "(zOz#pOp)", &column->name, &items, &missing, &missing_count,
                     &missing_is_nan, &categories, &ordered) ||
        !parse_values(items, values))
        return false;
    if (missing && missing_count != values->length) {
        PyErr_SetString(PyExc_ValueError, "expected one mark for each value");
        return false;
    }
    values->missing = (const uint8_t *)missing;
    column->missing_is_nan = missing_is_nan;
    column->ordered = ordered;
    column->kind = categories != Py_None ? ANNFEED_COLUMN_CATEGORICAL
                   : missing             ? ANNFEED_COLUMN_NULLABLE
                                         : ANNFEED_COLUMN_PLAIN;
    return categories == Py_None || parse_values(categories, &column->categories);
}

PyObject *core_set_obs(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *dataset, *given;
    const char *label;
    int codes_only;
    if (!PyArg_ParseTuple(args, "O!sO!p", core_types[CORE_DATASET], &dataset, &label, &PyTuple_Type,
                          &given, &codes_only))
        return NULL;
    Py_ssize_t count = PyTuple_Size(given), parsed = 0;
    annfeed_column *columns = core_allocate(count, sizeof *columns);
    annfeed_values *values = columns ? core_allocate(count, sizeof *values) : NULL;
    bool succeeded = values != NULL;
    for (; succeeded && parsed < count; parsed++)
        succeeded = parse_column(PyTuple_GetItem(given, parsed), &columns[parsed], &values[parsed]);
    annfeed_obs obs = {label, (size_t)count, columns, values, codes_only};
    annfeed_error error;
    succeeded =
        succeeded && annfeed_dataset_set_obs(core_pointer(dataset), &obs, &error) == ANNFEED_OK;
    while (parsed-- > 0) {
        free_values(&values[parsed]);
        free_values(&columns[parsed].categories);
    }
    PyMem_Free(values);
    PyMem_Free(columns);
    return succeeded ? Py_NewRef(Py_None) : core_raise(&error);
}

PyObject *core_has_column(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *dataset;
    const char *name;
    if (!PyArg_ParseTuple(args, "O!s", core_types[CORE_DATASET], &dataset, &name))
        return NULL;
    bool has;
    annfeed_error error;
    annfeed_status status;
    CORE_UNLOCKED(status = annfeed_dataset_has_column(core_pointer(dataset), name, &has, &error));
    return status == ANNFEED_OK ? PyBool_FromLong(has) : core_raise(&error);
}
