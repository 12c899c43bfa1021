/* Dataset: one matrix, on disk or in the memory of Python arrays. */
#include "core.h"

PyObject *core_open_matrix(PyObject *Py_UNUSED(module), PyObject *args)
{
    core_place place;
    const char *element;
    annfeed_values genes = {0};
    annfeed_folders allowed = {0};
    annfeed_dataset *dataset = NULL;
    if (PyArg_ParseTuple(args, "O&sO&O&", core_place_parse, &place, &element, core_strings_parse,
                         &genes, core_folders_parse, &allowed)) {
        const annfeed_values *known = genes.offsets ? &genes : NULL;
        if (place.store)
            CORE_CALL_UNLOCKED(annfeed_dataset_open_matrix_in, place.store, element, known,
                               &dataset);
        else
            CORE_CALL_UNLOCKED(annfeed_dataset_open_matrix_allowing, place.path, allowed, element,
                               known, &dataset);
    }
    core_folders_free(allowed);
    core_strings_free(genes);
    return dataset ? core_handle_new(&core_dataset_class, dataset, NULL) : NULL;
}

bool core_array_parse(PyObject *pair, annfeed_dtype *dtype, void **items, int64_t *count)
{
    const char *name;
    PyObject *array;
    Py_buffer view;
    if (!PyArg_Parse(pair, "(sO)", &name, &array) || !core_dtype_parse(name, dtype) ||
        PyObject_GetBuffer(array, &view, PyBUF_SIMPLE) < 0)
        return false;
    *items = view.buf;
    *count = view.len / (Py_ssize_t)annfeed_dtype_size(*dtype);
    PyBuffer_Release(&view);
    return true;
}

static bool require(bool condition, const char *label, const char *problem)
{
    if (!condition)
        PyErr_Format(PyExc_ValueError, "%s: %s", label, problem);
    return condition;
}

static bool parse_shape(const char *label, PyObject *shape, annfeed_matrix *matrix)
{
    Py_ssize_t ndim = PyTuple_Size(shape);
    if (!require(ndim >= 1 && ndim <= ANNFEED_MAX_DIMS, label, "it must have 1 to 8 dimensions"))
        return false;
    matrix->ndim = (int)ndim;
    for (int axis = 0; axis < matrix->ndim; axis++) {
        matrix->shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
        if (PyErr_Occurred())
            return false;
    }
    return true;
}

static bool parse_dense(const char *label, PyObject *values, annfeed_matrix *matrix)
{
    int64_t count, expected = 1;
    if (!core_array_parse(values, &matrix->dtype, &matrix->values, &count))
        return false;
    bool overflow = false;
    for (int axis = 0; axis < matrix->ndim; axis++)
        overflow |= __builtin_mul_overflow(expected, matrix->shape[axis], &expected);
    matrix->layout = ANNFEED_DENSE;
    return require(!overflow && count == expected, label, "its values do not fill its shape");
}

static bool parse_csr(const char *label, PyObject *values, PyObject *indices, PyObject *indptr,
                      annfeed_matrix *matrix)
{
    int64_t index_count, pointer_count;
    matrix->layout = ANNFEED_CSR;
    return core_array_parse(values, &matrix->dtype, &matrix->values, &matrix->nnz) &&
           core_array_parse(indices, &matrix->indices_dtype, &matrix->indices, &index_count) &&
           core_array_parse(indptr, &matrix->indptr_dtype, &matrix->indptr, &pointer_count) &&
           require(matrix->ndim == 2, label, "a sparse matrix must have two dimensions") &&
           require(index_count == matrix->nnz, label, "data and indices differ in length") &&
           require(pointer_count - 1 == matrix->shape[0], label,
                   "indptr must have one entry more than there are rows");
}

bool core_matrix_parse(const char *label, PyObject *parts, annfeed_matrix *matrix)
{
    PyObject *shape, *values, *indices = NULL, *indptr = NULL;
    return PyArg_ParseTuple(parts, "O!O|OO", &PyTuple_Type, &shape, &values, &indices, &indptr) &&
           parse_shape(label, shape, matrix) &&
           (indptr ? parse_csr(label, values, indices, indptr, matrix)
                   : parse_dense(label, values, matrix));
}

PyObject *core_wrap_matrix(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *label;
    PyObject *parts;
    annfeed_values genes = {0};
    annfeed_matrix matrix = {0};
    annfeed_dataset *dataset;
    bool wrapped = PyArg_ParseTuple(args, "sO&O!", &label, core_strings_parse, &genes,
                                    &PyTuple_Type, &parts) &&
                   core_matrix_parse(label, parts, &matrix) &&
                   CORE_CALL_UNLOCKED(annfeed_dataset_wrap, label, &matrix,
                                      genes.offsets ? &genes : NULL, &dataset);
    core_strings_free(genes);
    return wrapped ? core_handle_new(&core_dataset_class, dataset, parts) : NULL;
}

static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(args))
{
    annfeed_matrix matrix = annfeed_dataset_matrix(core_pointer(self));
    return core_description(&matrix);
}

static PyObject *open_var(PyObject *self, PyObject *Py_UNUSED(args))
{
    annfeed_table *table;
    bool opened = CORE_CALL_UNLOCKED(annfeed_dataset_open_var, core_pointer(self), &table);
    return opened ? core_table_new(table) : NULL;
}

static PyObject *open_row_names(PyObject *self, PyObject *Py_UNUSED(args))
{
    annfeed_table *table;
    bool opened = CORE_CALL_UNLOCKED(annfeed_dataset_open_row_names, core_pointer(self), &table);
    return opened ? core_table_new(table) : NULL;
}

static PyMethodDef methods[] = {
    {"describe", describe, METH_NOARGS, NULL},
    {"open_var", open_var, METH_NOARGS, NULL},
    {"open_row_names", open_row_names, METH_NOARGS, NULL},
    {0},
};

CORE_RESULT_CLASS(dataset, "Dataset", annfeed_dataset_free, methods);
