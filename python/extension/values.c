/* Copies of the library's texts, vectors and descriptions as Python objects. */
#include "core.h"

#include <string.h>

PyObject *core_text(const char *bytes, size_t size)
{
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)size, "backslashreplace");
}

PyObject *core_text_or_none(const char *text)
{
    return text ? core_text(text, strlen(text)) : Py_NewRef(Py_None);
}

PyObject *core_list(size_t count, PyObject *(*item)(const void *context, size_t index),
                    const void *context)
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t index = 0; list && index < count; index++) {
        PyObject *value = item(context, index);
        if (!value || PyList_SetItem(list, (Py_ssize_t)index, value) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *copy_or_none(const void *bytes, Py_ssize_t size)
{
    return bytes ? PyByteArray_FromStringAndSize(bytes, size) : Py_NewRef(Py_None);
}

PyObject *core_values(const annfeed_values *values)
{
    static const int64_t NO_STRINGS[] = {0};
    const int64_t *offsets = NULL;
    Py_ssize_t size = values->length * (Py_ssize_t)annfeed_dtype_size(values->dtype);
    if (values->dtype == ANNFEED_STRING) {
        offsets = values->length > 0 ? values->offsets : NO_STRINGS;
        size = offsets[values->length];
    }
    return Py_BuildValue("(sNNN)", annfeed_dtype_name(values->dtype),
                         PyByteArray_FromStringAndSize(values->data, size),
                         copy_or_none(offsets, (values->length + 1) * (Py_ssize_t)sizeof *offsets),
                         copy_or_none(values->missing, values->length));
}

static PyObject *axis_length(const void *shape, size_t axis)
{
    return PyLong_FromLongLong(((const int64_t *)shape)[axis]);
}

PyObject *core_description(const annfeed_matrix *matrix)
{
    static const char *const LAYOUTS[] = {
        [ANNFEED_DENSE] = "dense", [ANNFEED_CSR] = "csr", [ANNFEED_CSC] = "csc"};
    return Py_BuildValue("(ssN)", LAYOUTS[matrix->layout], annfeed_dtype_name(matrix->dtype),
                         core_list((size_t)matrix->ndim, axis_length, matrix->shape));
}

static bool fill_with_strings(const Py_buffer *objects, const Py_buffer *data,
                              const Py_buffer *offsets)
{
    PyObject **items = objects->buf;
    const int64_t *bounds = offsets->buf;
    Py_ssize_t count = objects->len / (Py_ssize_t)sizeof(PyObject *);
    if (strcmp(objects->format, "O") != 0 || offsets->len <= count * (Py_ssize_t)sizeof *bounds) {
        PyErr_SetString(PyExc_ValueError, "expected an object array with a place for each string");
        return false;
    }
    for (Py_ssize_t index = 0; index < count; index++) {
        int64_t start = bounds[index], end = bounds[index + 1];
        if (start < 0 || end < start || end > data->len) {
            PyErr_SetString(PyExc_ValueError, "a string lies outside its buffer");
            return false;
        }
        PyObject *text = core_text((const char *)data->buf + start, (size_t)(end - start));
        if (!text)
            return false;
        PyObject *replaced = items[index];
        items[index] = text;
        Py_XDECREF(replaced);
    }
    return true;
}

PyObject *core_decode_strings(PyObject *module, PyObject *args)
{
    (void)module;
    Py_buffer data, offsets, objects;
    PyObject *array;
    if (!PyArg_ParseTuple(args, "y*y*O", &data, &offsets, &array))
        return NULL;
    bool filled = false;
    if (PyObject_GetBuffer(array, &objects, PyBUF_CONTIG | PyBUF_FORMAT) == 0) {
        filled = fill_with_strings(&objects, &data, &offsets);
        PyBuffer_Release(&objects);
    }
    PyBuffer_Release(&offsets);
    PyBuffer_Release(&data);
    return filled ? Py_NewRef(Py_None) : NULL;
}
