/* Python objects that own a handle of the library. An owner never refers back to its handle, so
 * they need no cycle collection. */
#include "core.h"

PyObject *core_handle_new(const core_class *kind, void *pointer, PyObject *owner)
{
    core_handle *self = (core_handle *)PyType_GenericAlloc(kind->type, 0);
    if (!self) {
        if (kind->release)
            kind->release(pointer);
        return NULL;
    }
    self->pointer = pointer;
    self->release = kind->release;
    self->owner = Py_XNewRef(owner);
    return &self->base;
}

void core_handle_dealloc(PyObject *self)
{
    core_handle *handle = (core_handle *)self;
    if (handle->release)
        handle->release(handle->pointer);
    Py_XDECREF(handle->owner);
    core_object_free(self);
}

void core_object_free(PyObject *self)
{
    PyObject *type = (PyObject *)Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

void **core_pointers(PyObject *handles, const core_class *kind)
{
    Py_ssize_t count = PyTuple_Size(handles);
    bool fitting = count > 0;
    for (Py_ssize_t index = 0; index < count; index++)
        fitting &= Py_IS_TYPE(PyTuple_GetItem(handles, index), kind->type);
    if (!fitting) {
        PyErr_Format(PyExc_TypeError, "expected a tuple of at least one %R", kind->type);
        return NULL;
    }
    void **pointers = (void **)core_allocate(count, sizeof *pointers);
    for (Py_ssize_t index = 0; pointers && index < count; index++)
        pointers[index] = core_pointer(PyTuple_GetItem(handles, index));
    return pointers;
}
