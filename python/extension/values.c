/* Copies of the library's texts, vectors and descriptions as Python objects. */
#include "core.h"

#include <string.h>

static PyObject *text_of(const char *bytes, size_t size)
{
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)size, "backslashreplace");
}

PyObject *core_text_or_none(const char *text)
{
    return text ? text_of(text, strlen(text)) : Py_NewRef(Py_None);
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

static bool bounds_are_sound(const int64_t *bounds, Py_ssize_t count, Py_ssize_t size)
{
    bool sound = bounds[0] >= 0 && bounds[count] <= size;
    for (Py_ssize_t index = 0; index < count; index++)
        sound &= bounds[index] <= bounds[index + 1];
    return sound;
}

/* NULL, without an exception, unless the bytes are ASCII. */
static PyObject *ascii_text(const char *bytes, int64_t size)
{
    PyObject *text = PyUnicode_DecodeASCII(bytes, size, NULL);
    if (!text)
        PyErr_Clear();
    return text;
}

static bool fill_with_strings(PyObject **items, Py_ssize_t count, const char *bytes,
                              const int64_t *bounds)
{
    /* A piece of an ASCII text is copied without a look at its characters. */
    PyObject *whole = ascii_text(bytes + bounds[0], bounds[count] - bounds[0]);
    Py_ssize_t index = 0;
    for (; index < count; index++) {
        int64_t start = bounds[index], end = bounds[index + 1];
        PyObject *text = whole ? PyUnicode_Substring(whole, start - bounds[0], end - bounds[0])
                               : text_of(bytes + start, (size_t)(end - start));
        if (!text)
            break;
        PyObject *replaced = items[index];
        items[index] = text;
        Py_XDECREF(replaced);
    }
    Py_XDECREF(whole);
    return index == count;
}

static bool decode_strings(const Py_buffer *objects, const Py_buffer *data,
                           const Py_buffer *offsets, Py_ssize_t first)
{
    Py_ssize_t count = objects->len / (Py_ssize_t)sizeof(PyObject *);
    Py_ssize_t stored = offsets->len / (Py_ssize_t)sizeof(int64_t) - 1;
    if (strcmp(objects->format, "O") != 0 || first < 0 || first > stored - count) {
        PyErr_SetString(PyExc_ValueError, "expected an object array, and a string for each place");
        return false;
    }
    const int64_t *bounds = (const int64_t *)offsets->buf + first;
    if (!bounds_are_sound(bounds, count, data->len)) {
        PyErr_SetString(PyExc_ValueError, "a string lies outside its buffer");
        return false;
    }
    return fill_with_strings(objects->buf, count, data->buf, bounds);
}

PyObject *core_decode_strings(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer data, offsets, objects;
    Py_ssize_t first;
    PyObject *array;
    if (!PyArg_ParseTuple(args, "y*y*nO", &data, &offsets, &first, &array))
        return NULL;
    bool filled = false;
    if (PyObject_GetBuffer(array, &objects, PyBUF_CONTIG | PyBUF_FORMAT) == 0) {
        filled = decode_strings(&objects, &data, &offsets, first);
        PyBuffer_Release(&objects);
    }
    PyBuffer_Release(&offsets);
    PyBuffer_Release(&data);
    return filled ? Py_NewRef(Py_None) : NULL;
}
