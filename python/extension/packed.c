/* pack and unpack: one chunk of the packed codec. */
#include "core.h"

typedef struct {
    Py_buffer input;
    bool unpacks;
    annfeed_dtype dtype; /* to pack */
    size_t size;         /* to unpack */
} request;

static annfeed_status convert(const request *call, annfeed_packer **packer, annfeed_bytes *output,
                              annfeed_error *error)
{
    annfeed_bytes input = {call->input.buf, (size_t)call->input.len};
    annfeed_status status = annfeed_packer_create(packer, error);
    if (status != ANNFEED_OK)
        return status;
    return call->unpacks ? annfeed_unpack(*packer, input, call->size, output, error)
                         : annfeed_pack(*packer, input, call->dtype, output, error);
}

/* Releases the input. */
static PyObject *run(request *call)
{
    annfeed_packer *packer = NULL;
    annfeed_bytes output = {0};
    annfeed_error error;
    annfeed_status status;
    CORE_UNLOCKED(status = convert(call, &packer, &output, &error));
    PyObject *result = status == ANNFEED_OK
                           ? PyBytes_FromStringAndSize(output.data, (Py_ssize_t)output.size)
                           : core_raise(&error);
    annfeed_packer_free(packer);
    PyBuffer_Release(&call->input);
    return result;
}

static int parse_dtype(PyObject *name, void *dtype)
{
    const char *text;
    return PyArg_Parse(name, "s", &text) && core_dtype_parse(text, dtype);
}

static int parse_size(PyObject *value, void *size)
{
    *(size_t *)size = value == Py_None ? ANNFEED_ANY_SIZE : PyLong_AsSize_t(value);
    return !PyErr_Occurred();
}

PyObject *core_pack(PyObject *Py_UNUSED(module), PyObject *args)
{
    request call = {0};
    return PyArg_ParseTuple(args, "y*O&", &call.input, parse_dtype, &call.dtype) ? run(&call)
                                                                                 : NULL;
}

PyObject *core_unpack(PyObject *Py_UNUSED(module), PyObject *args)
{
    request call = {.unpacks = true};
    return PyArg_ParseTuple(args, "y*O&", &call.input, parse_size, &call.size) ? run(&call) : NULL;
}
