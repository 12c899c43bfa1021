/* A batch as Python objects: Buffers over its matrices, which keep it alive, and copies of the
 * rest. */
#include "core.h"

typedef struct {
    core_handle handle;
    Py_ssize_t size;
} buffer_object;

static int get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    /* NumPy takes a null address as a request to allocate. */
    static _Alignas(64) char nothing;
    void *bytes = core_pointer(self);
    return PyBuffer_FillInfo(view, self, bytes ? bytes : &nothing, ((buffer_object *)self)->size,
                             false, flags);
}

static PyType_Slot slots[] = {
    {Py_tp_dealloc, CORE_SLOT(core_handle_dealloc)},
    {Py_bf_getbuffer, CORE_SLOT(get_buffer)},
    {0},
};

PyType_Spec core_buffer_spec = {"annfeed._core.Buffer", sizeof(buffer_object), 0,
                                Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};

static PyObject *buffer_new(PyObject *owner, void *items, int64_t count, annfeed_dtype dtype)
{
    PyObject *self = core_handle_new(CORE_BUFFER, items, NULL, owner);
    if (self)
        ((buffer_object *)self)->size = count * (Py_ssize_t)annfeed_dtype_size(dtype);
    return self;
}

static PyObject *matrix_buffers(PyObject *owner, const annfeed_matrix *matrix)
{
    if (matrix->layout == ANNFEED_DENSE) {
        int64_t count = 1;
        for (int axis = 0; axis < matrix->ndim; axis++)
            count *= matrix->shape[axis];
        return buffer_new(owner, matrix->values, count, matrix->dtype);
    }
    return Py_BuildValue(
        "(NNNNN)", buffer_new(owner, matrix->values, matrix->nnz, matrix->dtype),
        buffer_new(owner, matrix->indices, matrix->nnz, matrix->indices_dtype),
        buffer_new(owner, matrix->indptr, matrix->shape[0] + 1, matrix->indptr_dtype),
        PyBool_FromLong(matrix->indices_dtype == ANNFEED_INT64),
        PyBool_FromLong(matrix->canonical));
}

static PyObject *window_copy(const annfeed_window *window, const annfeed_table *obs)
{
    PyObject *frame = window->obs ? core_frame(window->obs, obs) : Py_NewRef(Py_None);
    if (!frame)
        return NULL;
    Py_ssize_t size = window->row_count * (Py_ssize_t)sizeof *window->rows;
    return Py_BuildValue("(NN)", PyByteArray_FromStringAndSize((const char *)window->rows, size),
                         frame);
}

static PyObject *array_buffers(const void *owner, size_t index)
{
    const annfeed_batch *batch = PyCapsule_GetPointer((PyObject *)owner, NULL);
    return matrix_buffers((PyObject *)owner, annfeed_batch_array(batch, index));
}

/* A copy, so that codes which are kept do not keep the matrices. */
static PyObject *codes_copy(const void *batch, size_t column)
{
    return PyByteArray_FromStringAndSize((const char *)annfeed_batch_codes(batch, column),
                                         annfeed_batch_matrix(batch)->shape[0] *
                                             (Py_ssize_t)sizeof(int64_t));
}

static PyObject *extras(PyObject *owner, const annfeed_batch *batch)
{
    size_t arrays = 0, columns = 0;
    while (annfeed_batch_array(batch, arrays))
        arrays++;
    while (annfeed_batch_codes(batch, columns))
        columns++;
    if (arrays == 0 && columns == 0)
        return Py_NewRef(Py_None);
    return Py_BuildValue("(NN)", core_list(arrays, array_buffers, owner),
                         core_list(columns, codes_copy, batch));
}

static void release(PyObject *capsule)
{
    annfeed_batch_free(PyCapsule_GetPointer(capsule, NULL));
}

PyObject *core_batch(annfeed_batch *batch, const annfeed_table *obs)
{
    PyObject *owner = PyCapsule_New(batch, NULL, release);
    if (!owner) {
        annfeed_batch_free(batch);
        return NULL;
    }
    const annfeed_matrix *matrix = annfeed_batch_matrix(batch);
    annfeed_window window = annfeed_batch_window(batch);
    PyObject *copy = window.offset == 0 ? window_copy(&window, obs) : Py_NewRef(Py_None);
    PyObject *result = NULL;
    if (copy)
        result =
            Py_BuildValue("(NLLNN)", matrix_buffers(owner, matrix), (long long)matrix->shape[0],
                          (long long)window.offset, copy, extras(owner, batch));
    Py_DECREF(owner);
    return result;
}
