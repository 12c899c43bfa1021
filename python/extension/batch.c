/* A batch as Python objects: Buffers over its outputs, which keep it alive, and copies of the rest.
 */
#include "core.h"

typedef struct {
    core_handle handle;
    Py_ssize_t size;
    annfeed_dtype dtype;
} buffer_object;

static int get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    /* NumPy takes a null address as a request to allocate. */
    static _Alignas(64) char nothing;
    void *bytes = core_pointer(self);
    return PyBuffer_FillInfo(view, self, bytes ? bytes : &nothing, ((buffer_object *)self)->size,
                             false, flags);
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure))
{
    return PyUnicode_FromString(annfeed_dtype_name(((buffer_object *)self)->dtype));
}

static PyGetSetDef attributes[] = {
    {"dtype_name", get_dtype, NULL, NULL, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_getset, attributes},
    {Py_tp_dealloc, CORE_SLOT(core_handle_dealloc)},
    {Py_bf_getbuffer, CORE_SLOT(get_buffer)},
    {0},
};

core_class core_buffer_class = {.spec = {"annfeed._core.Buffer", sizeof(buffer_object), 0,
                                         Py_TPFLAGS_DISALLOW_INSTANTIATION, slots}};

static PyObject *buffer_new(PyObject *owner, void *items, int64_t count, annfeed_dtype dtype)
{
    PyObject *self = core_handle_new(&core_buffer_class, items, owner);
    if (self) {
        ((buffer_object *)self)->size = count * (Py_ssize_t)annfeed_dtype_size(dtype);
        ((buffer_object *)self)->dtype = dtype;
    }
    return self;
}

static PyObject *matrix_buffers(PyObject *owner, const annfeed_matrix *matrix)
{
    PyObject *values = buffer_new(owner, matrix->values, matrix->nnz, matrix->dtype);
    if (matrix->layout == ANNFEED_DENSE)
        return values;
    return Py_BuildValue(
        "(NNNNN)", values, buffer_new(owner, matrix->indices, matrix->nnz, matrix->indices_dtype),
        buffer_new(owner, matrix->indptr, matrix->shape[0] + 1, matrix->indptr_dtype),
        PyBool_FromLong(matrix->indptr_dtype == ANNFEED_INT64), PyBool_FromLong(matrix->canonical));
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

typedef struct {
    PyObject *owner;
    const annfeed_batch *batch;
    const annfeed_loader *loader;
} owned_batch;

/* A column is copied, so that codes which are kept do not keep the matrices. */
static PyObject *output_buffers(const void *context, size_t index)
{
    const owned_batch *self = context;
    const annfeed_matrix *matrix = annfeed_batch_output(self->batch, index);
    if (!annfeed_loader_output(self->loader, index)->is_column)
        return matrix_buffers(self->owner, matrix);
    Py_ssize_t size = matrix->shape[0] * (Py_ssize_t)annfeed_dtype_size(matrix->dtype);
    return PyByteArray_FromStringAndSize(matrix->values, size);
}

static PyObject *batch_tuple(owned_batch owned, PyObject *window, PyObject *controls)
{
    return Py_BuildValue(
        "(NllOO)", core_list(annfeed_loader_output_count(owned.loader), output_buffers, &owned),
        annfeed_batch_matrix(owned.batch)->shape[0], annfeed_batch_window(owned.batch).offset,
        window, controls);
}

static void release(PyObject *capsule)
{
    annfeed_batch_free(PyCapsule_GetPointer(capsule, NULL));
}

PyObject *core_batch(annfeed_batch *batch, const annfeed_loader *loader, const annfeed_table *obs)
{
    PyObject *owner = PyCapsule_New(batch, NULL, release);
    if (!owner) {
        annfeed_batch_free(batch);
        return NULL;
    }
    annfeed_window window = annfeed_batch_window(batch);
    const annfeed_batch *control = annfeed_batch_control(batch);
    PyObject *copy = window.offset == 0 ? window_copy(&window, obs) : Py_NewRef(Py_None);
    PyObject *controls = copy && control
                             ? batch_tuple((owned_batch){owner, control, loader}, Py_None, Py_None)
                             : Py_NewRef(Py_None);
    PyObject *result =
        copy && controls ? batch_tuple((owned_batch){owner, batch, loader}, copy, controls) : NULL;
    Py_XDECREF(controls);
    Py_XDECREF(copy);
    Py_DECREF(owner);
    return result;
}
